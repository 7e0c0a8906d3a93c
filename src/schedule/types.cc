// convert_factor and narrow_sums: giving a sum of products the types that an instruction has.

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "ir/dtype.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

void widen_factor(Program& program, const BlockSite& site, int64_t which, DType type) {
  require_untiled(site);
  const Expr factor = require_factor(*site, which);
  const bool is_byte = byte_size(factor.type()) == 1;
  if (!is_byte || (type != f16 && type != bf16)) {
    refuse("a factor of 8 bits can become f16 or bf16, but {} cannot become {}",
           to_string(factor.type()), to_string(type));
  }
  update(program, with_factor(*site, which, Expr::cast(type, factor)));
}

void sum_in_f16(Program& program, const BlockSite& site) {
  if (!program.allow.f16_sums) refuse("the workload does not allow f16_sums");
  require_free_standing(program, site);
  if (require_factor(*site, 0).type() != f16 || require_factor(*site, 1).type() != f16) {
    refuse("the factors of block {} are not f16", site->name);
  }
  const BufferId id = site->target.buffer;
  Buffer sums = program.buffer(id);
  if (sums.role != BufferRole::kTemporary) refuse("{} is the caller's memory", sums.name);
  sums.type = f16;
  program.replace(id, std::move(sums));

  Block product = *site;
  product.value = Expr::cast(f16, product.value);
  product.init = identity_of(Op::kAdd, f16);
  update(program, std::move(product));
  for (const BlockSite& reader : readers_of(program, id)) {
    replace_loads_of(program, reader, id, [&](const Access& access) {
      return Expr::cast(site->value.type(), program.load(access));
    });
  }
}

}  // namespace

constinit const Primitive kConvertFactor =
    declare<widen_factor>("convert_factor", {"block", "factor", "type"});
constinit const Primitive kNarrowSums = declare<sum_in_f16>("narrow_sums", {"block"});

void Schedule::convert_factor(BlockRef block, int64_t factor, DType type) {
  record(*state_, kConvertFactor, block, factor, type);
}

void Schedule::narrow_sums(BlockRef block) { record(*state_, kNarrowSums, block); }

}  // namespace tilewright
