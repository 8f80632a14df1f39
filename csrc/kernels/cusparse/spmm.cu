#include <cusparse.h>
#include <dlfcn.h>

#include <map>
#include <mutex>

#include "common/launch.cuh"
#include "kernels/cusparse/spmm.h"

// Calls a cuSPARSE function and checks its status. The library is looked up at run time, so that the copy that torch
// has loaded is the one used, wherever it lies.
#define GCNRT_CUSPARSE(name, ...)                                                                        \
  do {                                                                                                   \
    static const auto function = reinterpret_cast<decltype(&name)>(find_symbol(#name));                  \
    const cusparseStatus_t status = function(__VA_ARGS__);                                               \
    require<RuntimeError>(status == CUSPARSE_STATUS_SUCCESS, #name " failed with status ", int(status)); \
  } while (false)

namespace gcnrt {
namespace {

void* find_symbol(const char* name) {
  static const std::string file = text("libcusparse.so.", CUSPARSE_VER_MAJOR);
  static void* const library = dlopen(file.c_str(), RTLD_NOW);
  void* const symbol = library ? dlsym(library, name) : nullptr;
  require<RuntimeError>(symbol, "the cusparse kernel needs ", name, " from ", file, ", which was not found");
  return symbol;
}

std::mutex handle_mutex;  // A handle has one stream, so it is held from setting that until the launch.

cusparseHandle_t handle_for(const Context& context) {
  static std::map<int, cusparseHandle_t> handles;
  cusparseHandle_t& handle = handles[context.device];
  if (!handle) GCNRT_CUSPARSE(cusparseCreate, &handle);
  GCNRT_CUSPARSE(cusparseSetStream, handle, stream_of(context));
  return handle;
}

}  // namespace

struct CusparseSpmm::State {
  Csr csr;
  Bytes values;
  int columns, width;
  cudaDataType type;
  cusparseSpMMAlg_t algorithm;
  Bytes workspace{};
  cusparseSpMatDescr_t matrix{};
  cusparseDnMatDescr_t x{}, sums{};

  ~State() {
    try {
      if (matrix) GCNRT_CUSPARSE(cusparseDestroySpMat, matrix);
      if (x) GCNRT_CUSPARSE(cusparseDestroyDnMat, x);
      if (sums) GCNRT_CUSPARSE(cusparseDestroyDnMat, sums);
    } catch (const RuntimeError&) {
      // A few bytes of host memory are lost.
    }
  }
};

CusparseSpmm::CusparseSpmm(const Csr& csr, Bytes values, int columns, int width, DType dtype, int algorithm)
    : state_(new State{csr, std::move(values), columns, width, dtype == DType::kFloat64 ? CUDA_R_64F : CUDA_R_32F,
                       algorithm == 2 ? CUSPARSE_SPMM_CSR_ALG2 : CUSPARSE_SPMM_CSR_ALG3}) {}

void CusparseSpmm::run(const Context& context, const void* x, void* sums) const {
  constexpr auto kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  static const float kFloats[] = {0, 1};
  static const double kDoubles[] = {0, 1};
  State& s = *state_;
  const auto scalar = [&](int value) -> const void* {
    return s.type == CUDA_R_64F ? static_cast<const void*>(kDoubles + value) : kFloats + value;
  };
  const std::lock_guard lock(handle_mutex);
  const cusparseHandle_t handle = handle_for(context);
  void* const input = const_cast<void*>(x);
  if (!s.matrix) {
    GCNRT_CUSPARSE(cusparseCreateDnMat, &s.x, s.columns, s.width, s.width, input, s.type, CUSPARSE_ORDER_ROW);
    GCNRT_CUSPARSE(cusparseCreateDnMat, &s.sums, s.csr.rows(), s.width, s.width, sums, s.type, CUSPARSE_ORDER_ROW);
    GCNRT_CUSPARSE(cusparseCreateCsr, &s.matrix, s.csr.rows(), s.columns, s.csr.indices.size(), s.csr.indptr.data(),
                   s.csr.indices.data(), s.values.data(), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                   CUSPARSE_INDEX_BASE_ZERO, s.type);
  }
  GCNRT_CUSPARSE(cusparseDnMatSetValues, s.x, input);
  GCNRT_CUSPARSE(cusparseDnMatSetValues, s.sums, sums);
  if (s.workspace.size() == 0) {
    size_t bytes = 0;
    GCNRT_CUSPARSE(cusparseSpMM_bufferSize, handle, kPlain, kPlain, scalar(1), s.matrix, s.x, scalar(0), s.sums, s.type,
                   s.algorithm, &bytes);
    s.workspace = {context, static_cast<int64_t>(bytes) + kPackBytes};
    if (!context.recording) {  // Optional, and not documented as safe to record.
      GCNRT_CUSPARSE(cusparseSpMM_preprocess, handle, kPlain, kPlain, scalar(1), s.matrix, s.x, scalar(0), s.sums,
                     s.type, s.algorithm, s.workspace.data());
    }
  }
  GCNRT_CUSPARSE(cusparseSpMM, handle, kPlain, kPlain, scalar(1), s.matrix, s.x, scalar(0), s.sums, s.type, s.algorithm,
                 s.workspace.data());
}

}  // namespace gcnrt
