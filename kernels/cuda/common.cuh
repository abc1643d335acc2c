// What all kernels share. They compute in float, whatever they store, and move PACK elements at
// once. Every sum has a fixed order, so the same inputs always give the same bits.

#define UNROLL _Pragma("unroll")
#define INF __uint_as_float(0x7f800000)
#define NOT_A_NUMBER __uint_as_float(0x7fc00000)

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

DEVICE int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE int lane() { return threadIdx.x % WARP; }
DEVICE int warp() { return threadIdx.x / WARP; }
DEVICE int warps() { return blockDim.x / WARP; }
DEVICE constexpr int ceil_div(int count, int size) { return (count + size - 1) / size; }
DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }
DEVICE float softplus(float x) { return max(x, 0.0f) + log1pf(expf(-fabsf(x))); }

// N floats in registers, with elementwise arithmetic.
template <int N>
struct Vector {
    float at[N];

    Vector() = default;
    DEVICE Vector(float all) {
        UNROLL for (int i = 0; i < N; ++i) at[i] = all;
    }
    DEVICE float& operator[](int i) { return at[i]; }
    DEVICE float operator[](int i) const { return at[i]; }

    DEVICE float sum() const {
        float total = 0;
        UNROLL for (int i = 0; i < N; ++i) total += at[i];
        return total;
    }

#define ELEMENTWISE(op)                                         \
    friend DEVICE Vector operator op(Vector a, Vector b) {      \
        UNROLL for (int i = 0; i < N; ++i) a[i] = a[i] op b[i]; \
        return a;                                               \
    }                                                           \
    DEVICE void operator op##=(Vector b) { *this = *this op b; }
    ELEMENTWISE(+)
    ELEMENTWISE(-)
    ELEMENTWISE(*)
    ELEMENTWISE(/)
};

using Pack = Vector<PACK>;

// The alignment is what lets the compiler move these in one instruction.
template <typename T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Stored {
    T at[N];
};

template <int N = PACK>
DEVICE Vector<N> load(const float* from) {
    const Stored<float, N> stored = *reinterpret_cast<const Stored<float, N>*>(from);
    Vector<N> values;
    UNROLL for (int i = 0; i < N; ++i) values[i] = stored.at[i];
    return values;
}

template <int N>
DEVICE void store(float* to, Vector<N> values) {
    Stored<float, N> stored;
    UNROLL for (int i = 0; i < N; ++i) stored.at[i] = values[i];
    *reinterpret_cast<Stored<float, N>*>(to) = stored;
}

// A bf16 is the upper half of a float.
template <int N = PACK>
DEVICE Vector<N> load(const bf16* from) {
    Vector<N> values;
    if constexpr (N == 1) {
        values[0] = __uint_as_float(unsigned(from->bits) << 16);
    } else {
        const auto pairs = *reinterpret_cast<const Stored<unsigned, N / 2>*>(from);
        UNROLL for (int i = 0; i < N / 2; ++i) {
            values[2 * i] = __uint_as_float(pairs.at[i] << 16);
            values[2 * i + 1] = __uint_as_float(pairs.at[i] & 0xffff0000);
        }
    }
    return values;
}

template <int N>
DEVICE void store(bf16* to, Vector<N> values) {
    if constexpr (N == 1) {
        to->bits = static_cast<unsigned short>(round_pair(values[0], 0));
    } else {
        Stored<unsigned, N / 2> pairs;
        UNROLL for (int i = 0; i < N / 2; ++i) {
            pairs.at[i] = round_pair(values[2 * i], values[2 * i + 1]);
        }
        *reinterpret_cast<Stored<unsigned, N / 2>*>(to) = pairs;
    }
}

template <typename T>
DEVICE float get(const T* from) {
    return load<1>(from)[0];
}

template <typename T>
DEVICE void put(T* to, float value) {
    store(to, Vector<1>(value));
}

// Over each team of LANES neighbouring lanes. The whole warp must call these together.
template <int LANES = WARP, typename T>
DEVICE T team_sum(T value) {
    UNROLL for (int step = LANES / 2; step > 0; step /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, step);
    }
    return value;
}

template <int LANES = WARP, typename T>
DEVICE T team_max(T value) {
    UNROLL for (int step = LANES / 2; step > 0; step /= 2) {
        value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
    }
    return value;
}

// The whole block must call this together, and only once.
template <typename T>
DEVICE T block_sum(T value) {
    __shared__ T of_warp[WARP];
    value = team_sum(value);
    if (lane() == 0) of_warp[warp()] = value;
    __syncthreads();
    return team_sum(lane() < warps() ? of_warp[lane()] : T(0));
}
