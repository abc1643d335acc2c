// Clipping and AdamW, in three launches over the flat buffers. Constants: Real, PACK.
#include "common.cuh"

// A part of the squared norm from each block; in double, where no float's square overflows.
KERNEL sum_squares(int size, double* parts, const float* gradients) {
    double sum = 0;
#pragma unroll 4
    for (int pack = thread_index(); pack < size / PACK; pack += gridDim.x * blockDim.x) {
        const Pack gradient = load(gradients + pack * PACK);
        UNROLL for (int i = 0; i < PACK; ++i) sum += double(gradient[i]) * gradient[i];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) parts[blockIdx.x] = sum;
}

// The numbers that are the same for all weights in a step.
enum Factor { FINITE, CLIP, RATE, FIRST_CORRECTION, SECOND_CORRECTION };

// One block.
KERNEL prepare(float* factors, float* norm, const double* parts, int count, const float* loss,
               const double* schedule, double beta1, double beta2, double max_norm) {
    double sum = 0;
    for (int at = threadIdx.x; at < count; at += blockDim.x) sum += parts[at];
    const double length = sqrt(block_sum(sum));
    if (threadIdx.x > 0) return;
    const double rate = schedule[0], step = schedule[1];
    *norm = length;
    factors[FINITE] = isfinite(length) && isfinite(*loss);
    factors[CLIP] = min(1.0, max_norm / (length + 1e-6));
    factors[RATE] = rate;
    factors[FIRST_CORRECTION] = 1 / (1 - exp(step * log(beta1)));
    factors[SECOND_CORRECTION] = 1 / (1 - exp(step * log(beta2)));
}

// The shares are 1 - beta, subtracted before rounding. `working` is null if it is `values` itself.
KERNEL update(int size, float* values, Real* working, float* firsts, float* seconds,
              const float* gradients, const float* factors, float first_share, float second_share,
              float epsilon, float weight_decay) {
    const int at = thread_index() * PACK;
    if (at >= size || !factors[FINITE]) return;
    const Pack clipped = load(gradients + at) * factors[CLIP];
    Pack value = load(values + at), first = load(firsts + at), second = load(seconds + at);
    first += (clipped - first) * first_share;
    second += (clipped * clipped - second) * second_share;
    const Pack mean = first * factors[FIRST_CORRECTION];
    Pack deviation = second * factors[SECOND_CORRECTION];
    UNROLL for (int i = 0; i < PACK; ++i) deviation[i] = sqrtf(deviation[i]);
    value -= (mean / (deviation + epsilon) + value * weight_decay) * factors[RATE];
    store(firsts + at, first);
    store(seconds + at, second);
    store(values + at, value);
    if (working) store(working + at, value);
}
