// From a user's text to the record that a built-in instruction has.

#include "tilewright/user_intrinsic.h"

#include <algorithm>
#include <cctype>

#include "analysis/dataflow.h"
#include "frontend/workload.h"
#include "intrinsics/assembly.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/semantics.h"

namespace tilewright {
namespace {

/// The block that does the work. The front end follows a reduction with a block that rounds it,
/// which must then be a mere copy.
Block working_block(const Program& parsed) {
  if (!parsed.sizes.empty()) fail<InputError>("its sizes must be fixed");
  const std::vector<BlockSite> blocks = blocks_of(parsed);
  Block block = *blocks.front();
  const auto* copied = blocks.back()->value.as<Access>();
  const bool is_copied = blocks.size() == 2 && block.combine && copied != nullptr &&
                         copied->indices == blocks.back()->target.indices &&
                         parsed.with_role(BufferRole::kOutput).size() == 1;
  if (blocks.size() != 1 && !is_copied) {
    fail<InputError>("it must be one output; a reduction's must have its terms' type, f32 or i32");
  }
  block.target.buffer = blocks.back()->target.buffer;
  block.init.reset();
  return block;
}

/// A tile is matched with it load by load, so nothing else in it may depend on the iterators.
void require_plain_operands(const Program& parsed, const Block& block) {
  const std::vector<Access> loads = loads_of(block);
  for (const BufferId input : parsed.with_role(BufferRole::kInput)) {
    if (std::ranges::count(loads, input, &Access::buffer) != 1 ||
        !spanning_read(parsed, block, input)) {
      fail<InputError>("it must read {} once, at distinct iterators that span it",
                       parsed.buffer(input).name);
    }
  }
  const Expr rest = replace_loads(
      block.value, [](const Expr& load) { return Expr::constant(Scalar::of(load.type(), 0)); });
  if (mentions(rest, [](const Var&) { return true; })) {
    fail<InputError>("it may use its iterators only as indices");
  }
}

/// With the output as buffer 0, and then the inputs as declared.
Program meaning_from_text(const std::string& text) {
  const Program parsed = impl_of(parse(text)).program;
  Block block = working_block(parsed);
  require_plain_operands(parsed, block);

  std::vector<BufferId> order = parsed.with_role(BufferRole::kInput);
  order.insert(order.begin(), block.target.buffer);
  Program meaning;
  for (const BufferId id : order) {
    Buffer buffer = parsed.buffer(id);
    if (!buffer.strides.empty()) fail<InputError>("{} must be dense", buffer.name);
    meaning.add(std::move(buffer));
  }
  block.target.buffer = BufferId{0};
  block.value = replace_loads(block.value, [&](const Expr& load) {
    const Access& access = *load.as<Access>();
    const auto position = std::ranges::find(order, access.buffer) - order.begin();
    return meaning.load({static_cast<BufferId>(position), access.indices});
  });
  meaning.body = {make_nest(std::move(block))};
  return meaning;
}

/// All of a buffer in one thread's registers, in row-major order.
Fragment row_major_fragment(const Buffer& buffer) {
  int64_t elements = 1;
  for (const Index& extent : buffer.shape) elements *= extent.constant();
  if (elements < 1 || elements > Target::kRegistersPerThread) {
    fail<InputError>("{} has {} elements, but must have 1 to {}", buffer.name, elements,
                     Target::kRegistersPerThread);
  }
  Fragment fragment{Var::below("thread", 1), Var::below("reg", elements)};
  for (const Index& extent : buffer.shape) {
    elements /= extent.constant();
    fragment.element.push_back(digit(fragment.reg, elements, extent.constant()));
  }
  return fragment;
}

/// A template, as only the printer knows what each type of element is called.
Emission user_function(const UserIntrinsic& user, const Program& meaning) {
  std::string types = "typename T0";
  std::string parameters = "T0* " + meaning.buffers[0]->name;
  for (size_t i = 1; i < meaning.buffers.size(); ++i) {
    types += fmt::format(", typename T{}", i);
    parameters += fmt::format(", const T{}* {}", i, meaning.buffers[i]->name);
  }
  const std::string name = "user_" + user.name;
  return {name, fmt::format("template <{}>\n{}", types,
                            device_function(name, parameters, user.code + "\n"))};
}

Intrinsic user_record(const UserIntrinsic& user) {
  const auto is_word_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (user.name.empty() || !std::ranges::all_of(user.name, is_word_letter)) {
    fail<InputError>("its name must be made of letters, digits and underscores");
  }
  Intrinsic record{.name = {user.name},
                   .meaning = meaning_from_text(user.meaning),
                   // Its text is CUDA, so no CPU has it.
                   .archs = since_arch(std::max(user.architecture, kAvx512Vnni + 1)),
                   .check = check_nothing};
  for (const auto& buffer : record.meaning.buffers) {
    record.operands.emplace_back(row_major_fragment(*buffer));
  }
  record.emit = [function = user_function(user, record.meaning)](const kir::Call& call) {
    return Emission{function.function, function.definition, register_arguments(call)};
  };
  return record;
}

}  // namespace

IntrinsicName register_intrinsic(const UserIntrinsic& intrinsic) try {
  const auto record = std::make_shared<const Intrinsic>(user_record(intrinsic));
  add_intrinsic_family(intrinsic.name, [record](const IntrinsicName& name) {
    if (name != record->name) refuse("the intrinsic {} takes no parameters", name.family);
    return *record;
  });
  return record->name;
} catch (const InputError& error) {
  fail<InputError>("cannot register the intrinsic '{}': {}", intrinsic.name, error.what());
}

}  // namespace tilewright
