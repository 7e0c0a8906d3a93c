// Running sampled schedules on this CPU.
#pragma once

#include "frontend/workload_file.h"
#include "runtime/processor.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"
#include "tests/support/source_tree.h"

namespace tilewright::testing {

inline Workload cpu_sample(const std::string& name, std::vector<std::string> sizes = {}) {
  sizes.insert(sizes.begin(), in_source_tree("workloads/" + name + ".tw"));
  return read_tasks(sizes).tasks().at(0).workload();
}

/// One of the architectures that this CPU runs. Its caches are tiny, so that small workloads are
/// tiled at every level.
inline Target random_cpu(Random& random) {
  std::vector<int> archs{this_cpu().arch};
  for (int arch = kPortable; is_cpu(arch); ++arch) {
    if (cpu_runs(arch)) archs.push_back(arch);
  }
  Target target = with_architecture(this_cpu(), random.pick(archs));
  target.processors = random.between(1, 3);
  target.l1_bytes = 1024;
  target.l2_bytes = int64_t{1024} << random.between(4, 10);
  return target;
}

inline std::optional<std::string> fault_on_cpu(const Schedule& schedule,
                                               const std::vector<int64_t>& sizes) {
  Candidate candidate = make_candidate(schedule);
  compile(candidate);
  return fault_on_device(schedule.workload(), candidate.plan, candidate.binary, sizes);
}

/// Runs a random point of the space, among those with the `fixed` choices. None may be refused: a
/// CPU has no limit to break.
inline void expect_right_on_cpu(const Workload& workload, const std::vector<int64_t>& sizes,
                                Random& random,
                                const std::map<std::string, std::string>& fixed = {}) {
  const Target target = random_cpu(random);
  std::string taken = workload.text() + "\n" + target.arch_name();
  const auto chooser = [&](std::string_view name, std::span<const std::string> options) {
    const Chooser pick = fixed.contains(std::string(name)) ? choosing(fixed) : at_random(random);
    const size_t position = pick(name, options);
    taken += fmt::format(" {}={}", name, options[position]);
    return position;
  };
  try {
    const Schedule schedule = derived(workload, chooser, target);
    EXPECT_EQ(fault_on_cpu(schedule, sizes), std::nullopt) << taken;
  } catch (const Error& error) {
    ADD_FAILURE() << error.what() << "\n" << taken;
  }
}

/// `test` gets a generator for each seed.
inline void for_each_seed(int64_t usual, const std::function<void(Random&)>& test) {
  const Seeds seeds(usual);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Random random(seed);
    test(random);
  }
}

}  // namespace tilewright::testing
