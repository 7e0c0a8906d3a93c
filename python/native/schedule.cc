// include/tilewright/schedule.h describes each step.

#include <fmt/format.h>

#include <algorithm>

#include "python/native/bindings.h"

namespace tilewright::python {
namespace {

using Blocks = std::vector<BlockRef>;

template <typename Ref>
void bind_handle(nb::module_& module, const char* name) {
  nb::class_<Handle<Ref>>(module, name, "Names what a step of a schedule returned.")
      .def("__repr__",
           [name](Handle<Ref> self) {
             return fmt::format("<{} {}>", name, static_cast<int>(self.ref));
           })
      .def("__hash__", [](Handle<Ref> self) { return static_cast<int>(self.ref); })
      .def(
          "__eq__",
          [](Handle<Ref> self, nb::handle other) {
            return nb::isinstance<Handle<Ref>>(other) && self.ref == nb::cast<Ref>(other);
          },
          "other"_a.none());
}

void bind_vocabulary(nb::module_& module) {
  bind_handle<BlockRef>(module, "BlockRef");
  bind_handle<LoopRef>(module, "LoopRef");
  bind_handle<TileRef>(module, "TileRef");
  module.attr("REST") = kRest;
  module.attr("RESULT") = kResult;

  nb::enum_<Scope>(module, "Scope", "Where a buffer lives.")
      .value("GLOBAL", Scope::kGlobal)
      .value("SHARED", Scope::kShared)
      .value("REGISTER", Scope::kRegister)
      .value("CLUSTER", Scope::kCluster);
  nb::enum_<Unit>(module, "Unit", "What a loop can be bound to.")
      .value("GRID", Unit::kGrid)
      .value("CLUSTER", Unit::kCluster)
      .value("WARPGROUP", Unit::kWarpgroup)
      .value("WARP", Unit::kWarp)
      .value("THREAD", Unit::kThread);
  nb::enum_<Eviction>(module, "Eviction", "When L2 gives up a tensor's lines.")
      .value("NORMAL", Eviction::kNormal)
      .value("FIRST", Eviction::kFirst)
      .value("LAST", Eviction::kLast);

  nb::class_<IntrinsicName>(module, "IntrinsicName", "An instruction's family and parameters.")
      .def(
          "__init__",
          [](IntrinsicName* self, std::string family, const std::vector<nb::object>& types,
             std::vector<int64_t> sizes) {
            std::vector<DType> known(types.size());
            std::ranges::transform(types, known.begin(), type_of);
            new (self) IntrinsicName{std::move(family), std::move(known), std::move(sizes)};
          },
          "family"_a, "types"_a = nb::tuple(), "sizes"_a = nb::tuple());
}

void bind_loop_steps(nb::class_<Schedule>& steps) {
  steps.def("get_block", &Schedule::get_block, "position"_a)
      .def("get_loops", &Schedule::get_loops, "block"_a)
      .def("sample_categorical", &Schedule::sample_categorical, "name"_a, "options"_a)
      .def("sample_branch", &Schedule::sample_branch, "name"_a, "options"_a)
      .def("sample_perfect_tile", &Schedule::sample_perfect_tile, "name"_a, "loop"_a, "count"_a,
           "max_innermost"_a)
      .def("split", &Schedule::split, "loop"_a, "factors"_a)
      .def("fuse", &Schedule::fuse, "loops"_a)
      .def("reorder", &Schedule::reorder, "loops"_a)
      .def("merge", &Schedule::merge, "loops"_a)
      .def("bind", &Schedule::bind, "loop"_a, "unit"_a)
      .def("parallel", &Schedule::parallel, "loop"_a)
      .def("unroll", &Schedule::unroll, "loop"_a)
      .def("vectorize", &Schedule::vectorize, "loop"_a)
      .def("distribute", &Schedule::distribute, "loops"_a, "workers"_a, "band"_a)
      .def("stream_k", &Schedule::stream_k, "loop"_a, "waves"_a, "least"_a)
      .def("balance", &Schedule::balance, "loop"_a, "granule"_a)
      .def("pair_tiles", &Schedule::pair_tiles, "loop"_a)
      .def("multicast", &Schedule::multicast, "loop"_a, "rank"_a)
      .def("pipeline", &Schedule::pipeline, "loop"_a, "fills"_a, "depth"_a, "lag"_a = 0,
           "producer"_a = nb::none())
      .def("overlap", &Schedule::overlap, "loop"_a)
      .def("ping_pong", &Schedule::ping_pong, "loop"_a)
      .def("trim", &Schedule::trim, "loop"_a)
      .def("dependent_launch", &Schedule::dependent_launch)
      .def("prefetch", &Schedule::prefetch, "loop"_a, "steps"_a);
}

void bind_block_steps(nb::class_<Schedule>& steps) {
  steps
      .def("reindex", nb::overload_cast<BlockRef, int64_t, Scope>(&Schedule::reindex), "block"_a,
           "factor"_a, "scope"_a)
      .def("reindex", nb::overload_cast<const Blocks&, int64_t, Scope>(&Schedule::reindex),
           "readers"_a, "factor"_a, "scope"_a)
      .def("cache_read", nb::overload_cast<BlockRef, int64_t, Scope>(&Schedule::cache_read),
           "block"_a, "operand"_a, "scope"_a)
      .def("cache_read", nb::overload_cast<const Blocks&, int64_t, Scope>(&Schedule::cache_read),
           "readers"_a, "operand"_a, "scope"_a)
      .def("cache_write", &Schedule::cache_write, "block"_a, "scope"_a, "readers"_a = nb::tuple())
      .def("compute_at", &Schedule::compute_at, "block"_a, "loop"_a)
      .def("reverse_compute_at", &Schedule::reverse_compute_at, "block"_a, "loop"_a)
      .def("compute_inline", &Schedule::compute_inline, "block"_a)
      .def("reverse_compute_inline", &Schedule::reverse_compute_inline, "block"_a)
      .def("pad", &Schedule::pad, "block"_a, "multiples"_a)
      .def("decompose_reduction", &Schedule::decompose_reduction, "block"_a, "loop"_a)
      .def("rfactor", &Schedule::rfactor, "loop"_a)
      .def("hoist_factors", &Schedule::hoist_factors, "block"_a)
      .def("rebase", &Schedule::rebase, "maximum"_a)
      .def("rolling_update", &Schedule::rolling_update, "blocks"_a, "loop"_a)
      .def("transform_block_layout", &Schedule::transform_block_layout, "block"_a, "groups"_a)
      .def("split_iterator", &Schedule::split_iterator, "block"_a, "position"_a, "inner"_a)
      .def("skip_terms", &Schedule::skip_terms, "block"_a, "position"_a)
      .def("extract", &Schedule::extract, "block"_a, "part"_a)
      .def("pack_bits", &Schedule::pack_bits, "block"_a)
      .def("prepare", &Schedule::prepare, "block"_a)
      .def("group_rows", &Schedule::group_rows, "products"_a, "factor"_a, "rows"_a)
      .def(
          "convert_factor",
          [](Schedule& self, BlockRef block, int64_t factor, nb::handle type) {
            self.convert_factor(block, factor, type_of(type));
          },
          "block"_a, "factor"_a, "type"_a)
      .def("narrow_sums", &Schedule::narrow_sums, "block"_a)
      .def("hoist_cast", &Schedule::hoist_cast, "block"_a, "factor"_a);
}

void bind_buffer_and_tile_steps(nb::class_<Schedule>& steps) {
  steps.def("set_scope", &Schedule::set_scope, "block"_a, "operand"_a, "scope"_a)
      .def("transform_layout", &Schedule::transform_layout, "block"_a, "operand"_a, "order"_a,
           "panel"_a)
      .def("swizzle", &Schedule::swizzle, "block"_a, "operand"_a, "bytes"_a)
      .def("storage_align", &Schedule::storage_align, "block"_a, "operand"_a, "padding"_a)
      .def("multi_buffer", &Schedule::multi_buffer, "block"_a, "operand"_a, "copies"_a)
      .def("assume_aligned", &Schedule::assume_aligned, "block"_a, "operand"_a, "bytes"_a)
      .def("cache_hint", &Schedule::cache_hint, "block"_a, "operand"_a, "eviction"_a)
      .def("blockize", &Schedule::blockize, "loop"_a)
      .def("annotate", &Schedule::annotate, "tile"_a, "intrinsic"_a)
      .def("annotate_init", &Schedule::annotate_init, "tile"_a, "intrinsic"_a)
      .def("unannotate", &Schedule::unannotate, "tile"_a)
      .def("tensorize", &Schedule::tensorize, "tile"_a, "intrinsic"_a)
      .def("get_tile", &Schedule::get_tile, "block"_a);
}

}  // namespace

void bind_schedule(nb::module_& module) {
  bind_vocabulary(module);
  nb::class_<Schedule> schedule(
      module, "Schedule",
      "A workload's loop nests, and the steps that have been applied to them.\n\n"
      "docs/scheduling.md describes the steps. One that is not legal raises ScheduleError, and\n"
      "leaves the schedule as it was.");
  schedule.def(nb::init<const Workload&, std::string_view>(), "workload"_a, "architecture"_a)
      .def_static("from_json", &Schedule::from_json, "json"_a, "Replays a saved trace.")
      .def("__copy__", [](const Schedule& self) { return self; })
      .def(
          "__deepcopy__", [](const Schedule& self, nb::handle /*memo*/) { return self; }, "memo"_a)
      .def_prop_ro("workload", &Schedule::workload, nb::rv_policy::copy)
      .def("ir", &Schedule::ir, "The loop nests, for people.")
      .def("trace", &Schedule::trace, "The steps, for people.")
      .def("to_json", &Schedule::to_json, "All that is needed to rebuild the kernel.");
  bind_loop_steps(schedule);
  bind_block_steps(schedule);
  bind_buffer_and_tile_steps(schedule);
}

}  // namespace tilewright::python
