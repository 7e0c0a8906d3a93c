// Rebuilds a kernel from a saved trace alone, and checks it: on the GPU, or else in the simulator.
//
//     tilewright show matmul m=200 n=256 k=128 --as json > trace.json
//     replay_trace trace.json

#include <tilewright/scheduling.h>

#include <exception>
#include <fstream>
#include <iostream>
#include <sstream>

namespace tw = tilewright;

int main(int argc, char** argv) try {
  const std::ifstream file(argc == 2 ? argv[1] : "");
  if (!file) {
    std::cerr << "usage: replay_trace TRACE.json\n";
    return 2;
  }
  std::ostringstream json;
  json << file.rdbuf();

  // The trace holds its workload, its target and every step. No rule and no search runs here.
  const tw::Kernel kernel = tw::build(tw::Schedule::from_json(json.str()));
  std::cout << kernel.schedule().workload().text() << "\n\n" << kernel.schedule().trace() << "\n";

  const tw::CheckResult result = tw::check(kernel, {.simulate = !tw::has_gpu()});
  if (result.failure) {
    std::cerr << "wrong: " << *result.failure << "\n";
    return 1;
  }
  if (result.microseconds) {
    std::cout << "right, in " << *result.microseconds << " us\n";
  } else {
    std::cout << "right in the simulator\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
