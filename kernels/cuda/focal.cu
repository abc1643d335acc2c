// The focal loss of logits (windows, slots), given each person's slot. Constant: Real.
#include "common.cuh"

struct Sizes {
    int slots, people, per_person;
};

// Each logit's share of the loss, and that share's slope.
KERNEL focal_shares(int size, float* shares, float* slopes, const Real* logits, const int* matched,
                    const float* count, Sizes sizes, float alpha) {
    const int at = thread_index();
    if (at >= size) return;
    bool found = false;
    for (int person = 0; person < sizes.people; ++person) {
        found |= matched[at / sizes.slots * sizes.people + person] == at % sizes.slots;
    }
    const float sign = found ? -1 : 1, against = sign * get(logits + at), wrong = sigmoid(against);
    const float entropy = max(against, 0.0f) + log1pf(expf(-fabsf(against)));
    const float people = max(*count / sizes.per_person, 1.0f);
    const float weight = (found ? alpha : 1 - alpha) / people * wrong * wrong;
    shares[at] = weight * entropy;
    slopes[at] = sign * weight * (2 * (1 - wrong) * entropy + wrong);
}

KERNEL focal_backward(int size, Real* dlogits, const float* dy, const float* slopes) {
    const int at = thread_index();
    if (at < size) put(dlogits + at, *dy * slopes[at]);
}
