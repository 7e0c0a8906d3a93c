#include "postprocs/postprocs.h"

namespace tilewright {

std::vector<Postproc> default_postprocs() {
  return {rewrite_reduction_blocks, rewrite_tensorize, verify_target};
}

}  // namespace tilewright
