// Measures what a range costs: times a matmul that was tuned for any m from 1 to 4096 beside
// matmuls that were each tuned for one m. It exits with 1 if the range is over 10% slower at any.
//
//     range_against_fixed DATABASE "n=4096 k=4096 layout=nt" [SECONDS FOR EACH FIXED SIZE]

#include <tilewright/tilewright.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <exception>
#include <iomanip>
#include <iostream>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace tw = tilewright;

namespace {

/// Primes, in about equal ratios. Tuning a range prefers multiples of 8 and the ends of waves.
constexpr std::array<std::int64_t, 12> kSizes{5,   23,  59,   101,  199,  331,
                                              557, 809, 1201, 1811, 2657, 3701};

tw::Kernel tuned(const std::string& text, tw::Database& database, const tw::TuneOptions& options) {
  const tw::Workload workload = tw::parse(text);
  tw::tune(workload, database, options);
  return tw::load(workload, database);
}

double microseconds_of(const tw::Kernel& kernel, const std::vector<std::int64_t>& sizes) {
  const tw::CheckResult result = tw::check(kernel, {.sizes = sizes});
  if (result.failure) throw std::runtime_error(*result.failure);
  return result.microseconds.value_or(0);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 4) {
    std::cerr << "usage: range_against_fixed DATABASE KEYS [SECONDS]\n";
    return 2;
  }
  tw::Database database(argv[1]);
  const std::string matmul = std::string("matmul ") + argv[2] + " m=";
  tw::TuneOptions for_one_size;
  if (argc == 4) for_one_size.time = std::chrono::duration<double>(std::stod(argv[3]));

  const tw::Kernel ranged = tuned(matmul + "1..4096", database, {});
  std::set<std::string> sources;
  for (std::int64_t m = 1; m <= 4096; ++m) sources.insert(ranged.source({m}));
  std::cout << sources.size() << " kernels serve the range\n" << std::fixed << std::setprecision(2);

  double worst = 0;
  for (const std::int64_t m : kSizes) {
    const double own =
        microseconds_of(tuned(matmul + std::to_string(m), database, for_one_size), {});
    const double shared = microseconds_of(ranged, {m});
    worst = std::max(worst, shared / own);
    std::cout << "m=" << m << ": " << shared << " us against " << own << " us: " << shared / own
              << "x\n"
              << std::flush;
  }
  return worst <= 1.1 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
