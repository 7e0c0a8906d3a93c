// The command line, with Python's ONNX and Ray lent to it; and a cluster's member.

#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <map>

#include "cli/host.h"
#include "python/native/crossing.h"
#include "search/api/search.h"
#include "search/remote/member.h"

namespace tilewright::python {
namespace {

/// Forwards to tilewright/_ray/cluster.py.
class PythonTransport : public remote::Transport {
 public:
  explicit PythonTransport(nb::object cluster) : cluster_(std::move(cluster)) {}
  PythonTransport(const PythonTransport&) = delete;
  PythonTransport& operator=(const PythonTransport&) = delete;
  ~PythonTransport() override {
    const Locked locked;
    try {
      cluster_.attr("close")();
    } catch (nb::python_error& error) {
      error.discard_as_unraisable("leaving the cluster");
    }
    cluster_.reset();
  }

  int64_t starting() override {
    return call_python([&] { return nb::cast<int64_t>(cluster_.attr("starting")()); });
  }

  std::optional<Event> next(Seconds wait) override {
    return call_python(
        [&] { return nb::cast<std::optional<Event>>(cluster_.attr("next")(wait.count())); });
  }

  void send(const std::string& member, const std::string& slice) override {
    call_python([&] { cluster_.attr("send")(member, slice); });
  }

  void interrupt(const std::string& member) override {
    call_python([&] { cluster_.attr("interrupt")(member); });
  }

  void dismiss(const std::string& member) override {
    call_python([&] { cluster_.attr("dismiss")(member); });
  }

 private:
  nb::object cluster_;
};

std::map<std::string, std::pair<int64_t, int64_t>> ends_of(const NamedSizes& sizes) {
  std::map<std::string, std::pair<int64_t, int64_t>> ends;
  for (const auto& [name, size] : sizes) ends[name] = {size.range.min, size.range.max};
  return ends;
}

// In these two, `onnx` gives the module tilewright/_onnx/command.py.

void read_model_by(nb::handle onnx, const std::filesystem::path& path,
                   const ModelSettings& settings, TaskList& list) {
  using Workloads = std::vector<std::pair<Workload, std::vector<std::string>>>;
  using Notes = std::vector<std::pair<std::string, std::string>>;
  const auto [workloads, notes] = call_python([&] {
    return nb::cast<std::pair<Workloads, Notes>>(
        onnx().attr("read_model")(path, ends_of(settings.sizes), settings.allow));
  });
  for (const auto& [workload, nodes] : workloads) list.add(workload, 1, nodes);
  for (const auto& [place, text] : notes) list.note_at(place, text);
}

cli::ModelOutcome run_model_by(nb::handle onnx, const cli::ModelRun& run) {
  const auto [programs, tuned] = call_python([&] {
    return nb::cast<std::pair<int64_t, int64_t>>(onnx().attr("run_model")(
        run.path, ends_of(run.settings.sizes), run.settings.allow,
        std::pair(run.inputs, run.outputs), run.database, run.names_database, run.target));
  });
  return {programs, tuned};
}

int run_command(const std::vector<nb::bytes>& words, nb::handle onnx, nb::handle open_cluster) {
  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), [](const auto& word) { return word.c_str(); });
  const cli::Host host{
      .read_model = [&](const std::string& path, const ModelSettings& settings,
                        TaskList& list) { read_model_by(onnx, path, settings, list); },
      .run_model = [&](const cli::ModelRun& run) { return run_model_by(onnx, run); },
      .open_cluster =
          [&](const std::string& address, const std::string& target) {
            return call_python([&] {
              return std::make_unique<PythonTransport>(
                  open_cluster(text_for_python(address), target));
            });
          }};
  const Unlocked unlocked;
  return cli::run_command_line(pointers, host);
}

}  // namespace

void bind_command(nb::module_& module) {
  module.def("run_command", run_command, "words"_a, "onnx"_a, "open_cluster"_a);

  using Event = remote::Transport::Event;
  nb::enum_<Event::Kind>(module, "EventKind")
      .value("GREETED", Event::Kind::kGreeted)
      .value("ANSWERED", Event::Kind::kAnswered)
      .value("LOST", Event::Kind::kLost);
  nb::class_<Event>(module, "Event")
      .def(nb::init<Event::Kind, std::string, std::string>(), "kind"_a, "member"_a, "text"_a);

  nb::class_<remote::Member>(module, "Member")
      .def(
          "__init__",
          [](remote::Member* self, std::string_view name, int devices_of_node,
             const std::filesystem::path& database) {
            const Target target = measurable_target(name);
            new (self) remote::Member(target, make_measurer(target),
                                      compile_threads(devices_of_node), database);
          },
          "target"_a, "devices_of_node"_a, "scratch_database"_a)
      .def("greeting", &remote::Member::greeting)
      .def(
          "answer",
          [](remote::Member& self, std::string_view slice) {
            return call_library([&] { return self.answer(slice); });
          },
          "slice"_a)
      .def("interrupt", &remote::Member::interrupt);
}

}  // namespace tilewright::python
