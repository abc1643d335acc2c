// The terms of the losses, given `matched` (windows, people): each person's slot, or ABSENT.
// Constant: Real.
#include "poses.cuh"

// Each person's share of the error, with a block of one warp for each.
KERNEL pose_errors(float* shares, const Real* poses, const float* targets, const int* matched,
                   const float* count, Sizes sizes) {
    const int window = blockIdx.x / sizes.people, person = blockIdx.x % sizes.people;
    const int slot = matched[blockIdx.x];
    float squares = 0;
    if (slot != ABSENT) squares = compare(poses, targets, sizes, window, person, slot).squares;
    if (lane() == 0) shares[blockIdx.x] = squares / *count;
}

KERNEL pose_error_backward(int size, Real* dposes, const float* dy, const Real* poses,
                           const float* targets, const int* matched, const float* count,
                           Sizes sizes) {
    const int at = thread_index(), length = sizes.frames * sizes.coordinates;
    if (at >= size) return;
    const int window = at / length / sizes.slots, slot = at / length % sizes.slots;
    const int person = person_in(matched, sizes.people, window, slot);
    float error = 0;
    if (person != ABSENT) {
        const float truth = target_at(targets, sizes, window, person, at % length);
        if (!isnan(truth)) error = get(poses + at) - truth;
    }
    put(dposes + at, error * (2 * *dy / *count));
}

DEVICE float is_matched(const int* matched, int people, int slots, int at) {
    return person_in(matched, people, at / slots, at % slots) != ABSENT;
}

// One block.
KERNEL confidence_error(int size, float* loss, const Real* logits, const int* matched, int people,
                        int slots, float count) {
    float sum = 0;
    for (int at = threadIdx.x; at < size; at += blockDim.x) {
        const float logit = get(logits + at);
        sum += softplus(logit) - is_matched(matched, people, slots, at) * logit;
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) *loss = sum / count;
}

KERNEL confidence_error_backward(int size, Real* dlogits, const float* dy, const Real* logits,
                                 const int* matched, int people, int slots, float count) {
    const int at = thread_index();
    if (at >= size) return;
    const float error = sigmoid(get(logits + at)) - is_matched(matched, people, slots, at);
    put(dlogits + at, error * (*dy / count));
}

// Each logit's share of the focal loss, and that share's slope.
KERNEL focal_shares(int size, float* shares, float* slopes, const Real* logits, const int* matched,
                    int people, int slots, const float* count, int per_person, float alpha) {
    const int at = thread_index();
    if (at >= size) return;
    const bool found = is_matched(matched, people, slots, at);
    const float sign = found ? -1 : 1, against = sign * get(logits + at), wrong = sigmoid(against);
    const float present = max(*count / per_person, 1.0f);
    const float weight = (found ? alpha : 1 - alpha) / present * wrong * wrong;
    shares[at] = weight * softplus(against);
    slopes[at] = sign * weight * (2 * (1 - wrong) * softplus(against) + wrong);
}

KERNEL focal_backward(int size, Real* dlogits, const float* dy, const float* slopes) {
    const int at = thread_index();
    if (at < size) put(dlogits + at, *dy * slopes[at]);
}
