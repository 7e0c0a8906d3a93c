#include "frontend/workload.h"

#include "frontend/preset.h"
#include "frontend/program_text.h"
#include "frontend/text_file.h"
#include "ir/dtype.h"
#include "support/text.h"

namespace tilewright {

Workload make_workload(Workload::Impl impl) {
  return detail::Internals::make<Workload>(std::make_shared<const Workload::Impl>(std::move(impl)));
}

const std::string& Workload::text() const { return impl_->text; }

Workload parse(std::string_view text, const NamedSizes& sizes) {
  std::string decoded = decode_text(text);
  if (is_program(decoded)) return parse_program(std::move(decoded), sizes);
  const std::vector<std::string> words = words_of(decoded);
  if (words.empty()) fail<InputError>("the workload is empty");
  Workload preset = parse_preset(words);
  if (!sizes.empty()) {
    fail<InputError>("only a program's sizes can be overridden; write {} among the preset's keys",
                     sizes.begin()->first);
  }
  return preset;
}

std::string title_of(const Workload& workload) {
  if (!impl_of(workload).op.empty()) return workload.text();
  const Program& program = impl_of(workload).program;
  const auto tensors = [&](BufferRole role) {
    return join(program.with_role(role), ", ", [&](BufferId id) {
      const Buffer& buffer = program.buffer(id);
      return fmt::format(
          "{}: {}[{}]", buffer.name, buffer.declared_type(),
          join(buffer.declared_shape(), ", ", [](const Index& size) { return to_string(size); }));
    });
  };
  return fmt::format("{} -> {}", tensors(BufferRole::kInput), tensors(BufferRole::kOutput));
}

}  // namespace tilewright
