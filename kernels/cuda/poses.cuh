// Predicted poses (windows, slots, frames, coordinates) against float targets (windows, frames,
// people, coordinates), which are NaN where unknown. Constant: Real.
#include "common.cuh"

constexpr int ABSENT = -1;

struct Sizes {
    int slots, frames, people, coordinates;
};

DEVICE int person_in(const int* matched, int people, int window, int slot) {
    int found = ABSENT;
    for (int person = 0; person < people; ++person) {
        if (matched[window * people + person] == slot) found = person;
    }
    return found;
}

// Element `index` of a (frames, coordinates) motion.
DEVICE float target_at(const float* targets, Sizes sizes, int window, int person, int index) {
    const int frame = window * sizes.frames + index / sizes.coordinates;
    return targets[(frame * sizes.people + person) * sizes.coordinates + index % sizes.coordinates];
}

struct Errors {
    float squares;
    int known;
};

// Between a person and a slot, summed by a whole warp.
DEVICE Errors compare(const Real* poses, const float* targets, Sizes sizes, int window, int person,
                      int slot) {
    const int length = sizes.frames * sizes.coordinates;
    const Real* motion = poses + (window * sizes.slots + slot) * length;
    float squares = 0;
    int known = 0;
#pragma unroll 8
    for (int index = lane(); index < length; index += WARP) {
        const float truth = target_at(targets, sizes, window, person, index);
        const float error = get(motion + index) - truth;
        squares += isnan(truth) ? 0 : error * error;
        known += !isnan(truth);
    }
    return {team_sum(squares), team_sum(known)};
}
