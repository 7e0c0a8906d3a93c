#include "support/error.h"

namespace tilewright {

void bug(std::string_view what, std::source_location where) {
  const std::string_view path = where.file_name();
  fail<Bug>("internal error at {}:{}: {}", path.substr(path.rfind('/') + 1), where.line(), what);
}

}  // namespace tilewright
