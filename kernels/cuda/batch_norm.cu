// LeakyReLU and batch normalisation of (rows, channels). Moments are (2, channels): the means, then
// the variances. Constants: Real, PACK.
#include "common.cuh"

// Rows that are a multiple of `levels` apart are summed by one thread.
struct Sizes {
    int rows, channels, levels;
};

DEVICE Pack leak(Pack x, float slope) {
    UNROLL for (int i = 0; i < PACK; ++i) x[i] = x[i] > 0 ? 1 : slope;
    return x;
}

struct Units {
    Pack mean, scale;

    DEVICE Units(const float* moments, int channels, float epsilon)
        : mean(load(moments)), scale(load(moments + channels)) {
        UNROLL for (int i = 0; i < PACK; ++i) scale[i] = 1 / sqrtf(scale[i] + epsilon);
    }
    DEVICE Pack normal(Pack x, float slope) const { return (x * leak(x, slope) - mean) * scale; }
};

// The sums of a and of a × b. They are double, since a variance is a difference between the two.
struct Sums {
    double plain[PACK] = {}, product[PACK] = {};

    DEVICE void add(Pack a, Pack b) {
        UNROLL for (int i = 0; i < PACK; ++i) {
            plain[i] += a[i];
            product[i] += double(a[i]) * b[i];
        }
    }
    // Parts are (channels, 2, levels).
    DEVICE void save(double* parts, int channel, int level, int levels) const {
        UNROLL for (int i = 0; i < PACK; ++i) {
            parts[2 * (channel + i) * levels + level] = plain[i];
            parts[(2 * (channel + i) + 1) * levels + level] = product[i];
        }
    }
};

// These two have a thread for each pack of (levels, channels).
KERNEL sum_powers(int size, double* parts, const Real* x, Sizes sizes, float slope) {
    const int at = thread_index() * PACK, level = at / sizes.channels, channel = at % sizes.channels;
    if (at >= size) return;
    Sums sums;
#pragma unroll 4
    for (int row = level; row < sizes.rows; row += sizes.levels) {
        const Pack given = load(x + row * sizes.channels + channel);
        const Pack active = given * leak(given, slope);
        sums.add(active, active);
    }
    sums.save(parts, channel, level, sizes.levels);
}

KERNEL sum_gradients(int size, double* parts, const Real* dy, const Real* x, const float* moments,
                     Sizes sizes, float slope, float epsilon) {
    const int at = thread_index() * PACK, level = at / sizes.channels, channel = at % sizes.channels;
    if (at >= size) return;
    const Units units(moments + channel, sizes.channels, epsilon);
    Sums sums;
#pragma unroll 4
    for (int row = level; row < sizes.rows; row += sizes.levels) {
        const int from = row * sizes.channels + channel;
        sums.add(load(dy + from), units.normal(load(x + from), slope));
    }
    sums.save(parts, channel, level, sizes.levels);
}

// A block for each channel. The totals are (2, channels).
KERNEL add_parts(float* totals, const double* parts, Sizes sizes, bool as_moments) {
    const double* own = parts + 2 * blockIdx.x * sizes.levels;
    double plain = 0, product = 0;
    for (int level = threadIdx.x; level < sizes.levels; level += blockDim.x) {
        plain += own[level];
        product += own[sizes.levels + level];
    }
    plain = block_sum(plain);
    __syncthreads();  // so that its shared memory can serve again
    product = block_sum(product);
    if (threadIdx.x > 0) return;
    const double mean = plain / sizes.rows, variance = product / sizes.rows - mean * mean;
    totals[blockIdx.x] = as_moments ? mean : plain;
    totals[sizes.channels + blockIdx.x] = as_moments ? (variance < 0 ? 0 : variance) : product;
}

KERNEL normalise(int size, Real* y, const Real* x, const Real* gain, const Real* bias,
                 const float* moments, Sizes sizes, float slope, float epsilon) {
    const int at = thread_index() * PACK, channel = at % sizes.channels;
    if (at >= size) return;
    const Pack normal = Units(moments + channel, sizes.channels, epsilon).normal(load(x + at), slope);
    store(y + at, normal * load(gain + channel) + load(bias + channel));
}

// `totals` are the gradients of the bias and the gain, or null if the moments were fixed.
KERNEL normalise_backward(int size, Real* dx, const float* totals, const Real* gain, const Real* dy,
                          const Real* x, const float* moments, Sizes sizes, float slope,
                          float epsilon) {
    const int at = thread_index() * PACK, channel = at % sizes.channels;
    if (at >= size) return;
    const Units units(moments + channel, sizes.channels, epsilon);
    const Pack given = load(x + at);
    Pack kept = load(dy + at);
    if (totals) {
        const Pack dbias = load(totals + channel), dgain = load(totals + sizes.channels + channel);
        kept -= (dbias + units.normal(given, slope) * dgain) * (1.0f / sizes.rows);
    }
    store(dx + at, kept * load(gain + channel) * units.scale * leak(given, slope));
}

// With PACK = 1.
KERNEL update_average(int size, float* average, const float* latest, const float* loss, const float* norm,
              float momentum) {
    const int at = thread_index();
    if (at >= size || !isfinite(*loss) || !isfinite(*norm) || !isfinite(latest[at])) return;
    average[at] += momentum * (latest[at] - average[at]);
}
