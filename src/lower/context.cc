#include "lower/context.h"

#include <algorithm>

namespace tilewright::lowering {

Guard among_first(const Index& place, int64_t count) {
  if (count >= kWarpThreads) return Guard().require_less(place, count);
  // The warp is tested apart from the lane. Given one test of both, ptxas takes the branch to
  // diverge in every warp, and serialises the asynchronous MMAs around it.
  return Guard().require_less(place, kWarpThreads).require_less(place % kWarpThreads, count);
}

bool holds_in_thread(const Guard& guard, int64_t thread) {
  return std::ranges::all_of(guard.conditions(), [&](const Index& condition) {
    return evaluate(condition, [&](const Var&) { return thread; }) >= 0;
  });
}

kir::Expr named(std::string name, const kir::Expr& value, kir::Body& body) {
  if (value.as_int()) return value;
  kir::Variable variable = kir::make_variable(std::move(name), value.type());
  body.push_back({kir::Let{variable, value}});
  return variable;
}

const Allocation* Context::allocation(BufferId id) const {
  const auto found = std::ranges::find(resources.allocations, id, &Allocation::buffer);
  return found == resources.allocations.end() ? nullptr : &*found;
}

bool Context::is_pipelined(BufferId id) const {
  const Allocation* found = allocation(id);
  return found != nullptr && found->pipeline != nullptr;
}

bool Context::fills_pipeline(const Node& node) const {
  return node.is_leaf() && is_pipelined(accesses_of(node).front().buffer);
}

kir::Barrier Context::barrier(const Role& role, int64_t team) {
  // Named barriers 1 to 8 belong to the warpgroups, and those from 9 on to the roles.
  constexpr int64_t kFirstRoleBarrier = 9;
  using Kind = kir::Barrier::Kind;
  if (team == kWarpThreads) return {Kind::kWarp};
  if (team == resources.threads.total()) return {Kind::kCta};
  if (team != kWarpgroupThreads) {
    return {Kind::kNamed, kFirstRoleBarrier + (&role - roles.data()), team};
  }
  const Index warpgroup = (role.thread + role.first_thread) / kWarpgroupThreads;
  return {Kind::kNamed, symbols.value(warpgroup + 1), team};
}

kir::Address Context::address(const Access& access) {
  const Buffer& held = buffer(access.buffer);
  const kir::Memory& memory = symbols.memory(access.buffer);
  if (held.scope == Scope::kGlobal) {
    if (std::ranges::count(kernel.globals, memory) == 0) kernel.globals.push_back(memory);
    const std::vector<Stride> strides = flattened_strides(held);
    kir::Expr offset = 0;
    for (size_t i = 0; i < strides.size(); ++i) {
      offset = offset + symbols.value(access.indices[i]) * symbols.value(strides[i]);
    }
    return {memory, offset};
  }
  const Index& offset = access.indices[0];
  const kir::Expr rank = access.indices.size() > 1 ? symbols.value(access.indices[1]) : kir::Expr();
  const int64_t swizzle = held.layout.swizzle;
  if (swizzle == 0) return {memory, symbols.value(offset), rank};
  // Whole periods of the swizzle can be added after it.
  const int64_t period = swizzle_period(swizzle) / byte_size(held.type);
  const kir::Expr within = kir::swizzled(symbols.value(offset % period), held.type, swizzle);
  return {memory, symbols.value(offset / period * period) + within, rank};
}

void Context::place_shared(const kir::Memory& memory) {
  kernel.shared.push_back({memory, kernel.shared_bytes});
  kernel.shared_bytes += memory->elements * byte_size(memory->type);
}

kir::Memory Context::add_shared(std::string name, DType type, int64_t bytes) {
  kir::Memory memory = make_array(std::move(name), type, Scope::kShared, bytes / byte_size(type));
  place_shared(memory);
  return memory;
}

Access Context::add_registers(std::string name, DType type, const For& loop, Nodes& nodes) {
  const Buffer added{
      .name = std::move(name), .type = type, .shape = {loop.extent}, .scope = Scope::kRegister};
  const BufferId id = program.add(added);
  symbols.allocate(id, added, loop.var.range().count());
  nodes.push_back({Declare{id}});
  return {id, {loop.var}};
}

kir::Body Context::declaration(BufferId id) const {
  if (buffer(id).scope != Scope::kRegister) return {};
  return {{kir::Declare{symbols.memory(id)}}};
}

Access Context::within_region(Access access) const {
  for (size_t axis = 0; axis < access.indices.size(); ++axis) {
    access.indices[axis] += allocation(access.buffer)->region[axis].min * -1;
  }
  return access;
}

}  // namespace tilewright::lowering
