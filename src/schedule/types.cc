// convert_factor, narrow_sums and hoist_cast: giving a sum of products the types that an
// instruction has.

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "ir/dtype.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// convert_factor 0 to f16:
///   C[i] += f32(A[k, i]) * ...    =>    C[i] += f32(f16(A[k, i])) * ...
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

/// narrow_sums, after which C is f16:
///   C[i] += f32(A[k, i]) * f32(B[k])    =>    C[i] += f16(f32(A[k, i]) * f32(B[k]))
///   D[i] = f16(C[i])                          D[i] = f16(f32(C[i]))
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

/// hoist_cast of factor 0:
///   A_shared[i, k] = A[k, i]             =>    A_shared[i, k] = f32(A[k, i])
///   C[i] += f32(A_shared[i, k]) * ...          C[i] += A_shared[i, k] * ...
void widen_copy(Program& program, const BlockSite& site, int64_t which) {
  require_untiled(site);
  const Expr factor = require_factor(*site, which);
  const auto* load = factor.as<Access>();
  if (load == nullptr || program.buffer(load->buffer).role != BufferRole::kTemporary) {
    refuse("factor {} of block {} is no plain load of a temporary", which, site->name);
  }
  Buffer copy = program.buffer(load->buffer);
  const BlockSite writer = writers_of(program, load->buffer).back();
  if (writer->combine || readers_of(program, load->buffer).size() != 1 ||
      std::ranges::count(loads_of(*site), load->buffer, &Access::buffer) != 1) {
    refuse("{} is a reduction's result, or is read elsewhere too", copy.name);
  }
  require_untiled(writer);
  require_no_table(program, load->buffer);
  copy.type = site->value.type();
  Block fill = *writer;
  fill.value = Expr::cast(copy.type, fill.value);
  program.replace(load->buffer, std::move(copy));
  update(program, std::move(fill));
  update(program, with_factor(*site, which, program.load(*load)));
}

}  // namespace

constinit const Primitive kConvertFactor =
    declare<widen_factor>("convert_factor", {"block", "factor", "type"});
constinit const Primitive kNarrowSums = declare<sum_in_f16>("narrow_sums", {"block"});
constinit const Primitive kHoistCast = declare<widen_copy>("hoist_cast", {"block", "factor"});

void Schedule::convert_factor(BlockRef block, int64_t factor, DType type) {
  record(*state_, kConvertFactor, block, factor, type);
}

void Schedule::narrow_sums(BlockRef block) { record(*state_, kNarrowSums, block); }

void Schedule::hoist_cast(BlockRef block, int64_t factor) {
  record(*state_, kHoistCast, block, factor);
}

}  // namespace tilewright
