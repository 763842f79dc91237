// A stand-in for the cuBLAS and hipBLAS calls that fuse makes, by their documented signatures and
// rules. Matrices are column-major, and are reached only through the copy function that a test
// sets.
#include <complex>
#include <vector>

using Copy = void (*)(void* host, const void* device, long long bytes, int to_device);

struct Handle {
  void* stream;
  int math_mode, calls;
};

static Copy copy;
extern "C" {
Handle last_handle;
void set_copy(Copy function) { copy = function; }
}

template <class T>
static int gemm(int plain, int invalid, Handle* handle, int op_a, int op_b, int m, int n, int k,
                const T* alpha, const T* a, int lda, long long stride_a, const T* b, int ldb,
                long long stride_b, const T* beta, T* c, int ldc, long long stride_c, int batch) {
  op_a -= plain, op_b -= plain;
  if (handle != &last_handle) return 1;
  if ((op_a | op_b) & ~1 || lda < (op_a ? k : m) || ldb < (op_b ? n : k) || ldc < m) return invalid;
  ++handle->calls;
  auto fetch = [](const T* matrix, int pitch, int rows, int columns) {
    std::vector<T> host((columns - 1) * pitch + rows);
    copy(host.data(), matrix, host.size() * sizeof(T), 0);
    return host;
  };
  for (; batch--; a += stride_a, b += stride_b, c += stride_c) {
    auto x = op_a ? fetch(a, lda, k, m) : fetch(a, lda, m, k);
    auto y = op_b ? fetch(b, ldb, n, k) : fetch(b, ldb, k, n);
    auto z = fetch(c, ldc, m, n);
    for (int j = 0; j < n; ++j) {
      for (int i = 0; i < m; ++i) {
        T sum = 0;
        for (int p = 0; p < k; ++p) {
          sum += x[op_a ? p + i * lda : i + p * lda] * y[op_b ? j + p * ldb : p + j * ldb];
        }
        z[i + j * ldc] = *alpha * sum + (*beta == T(0) ? T(0) : *beta * z[i + j * ldc]);
      }
    }
    copy(z.data(), c, z.size() * sizeof(T), 1);
  }
  return 0;
}

#define GEMM(name, T, plain, invalid)                                                              \
  extern "C" int name##gemmStridedBatched(Handle* handle, int op_a, int op_b, int m, int n, int k, \
                                          const T* alpha, const T* a, int lda, long long sa,       \
                                          const T* b, int ldb, long long sb, const T* beta, T* c,  \
                                          int ldc, long long sc, int batch) {                      \
    return gemm(plain, invalid, handle, op_a, op_b, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta,  \
                c, ldc, sc, batch);                                                                \
  }
#define VENDOR(prefix, suffix, plain, invalid)                             \
  extern "C" int prefix##Create##suffix(Handle** handle) {                 \
    *(*handle = &last_handle) = {};                                        \
    return 0;                                                              \
  }                                                                        \
  extern "C" int prefix##SetStream##suffix(Handle* handle, void* stream) { \
    handle->stream = stream;                                               \
    return 0;                                                              \
  }                                                                        \
  GEMM(prefix##S, float, plain, invalid)                                   \
  GEMM(prefix##D, double, plain, invalid)                                  \
  GEMM(prefix##C, std::complex<float>, plain, invalid)                     \
  GEMM(prefix##Z, std::complex<double>, plain, invalid)

VENDOR(cublas, _v2, 0, 7)
VENDOR(hipblas, , 111, 3)

extern "C" int cublasSetMathMode(Handle* handle, int mode) {
  handle->math_mode = mode;
  return 0;
}
