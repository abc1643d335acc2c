// The joints' distances, with a block of one warp for each frame of each slot. Constant: Real.
#include "poses.cuh"

using Point = Vector<3>;

struct Root {
    int first, second;
};

// Of one joint: its two distances, and the gradient of each with respect to its own offset.
struct Distances {
    float sum;
    Point absolute, relative;
};

struct Pose {
    const Real* predicted;
    const float* truth;  // null for a slot that holds nobody

    DEVICE Pose(const Real* poses, const float* targets, const int* matched, Sizes sizes) {
        const int frame = blockIdx.x % sizes.frames, row = blockIdx.x / sizes.frames;
        const int window = row / sizes.slots;
        const int person = person_in(matched, sizes.people, window, row % sizes.slots);
        const int at = (window * sizes.frames + frame) * sizes.people + person;
        predicted = poses + blockIdx.x * sizes.coordinates;
        truth = person == ABSENT ? nullptr : targets + at * sizes.coordinates;
    }

    DEVICE bool known(int joint) const {
        return truth && !isnan(truth[3 * joint] + truth[3 * joint + 1] + truth[3 * joint + 2]);
    }

    DEVICE Point error(int joint) const {
        Point error;
        UNROLL for (int i = 0; i < 3; ++i) {
            error[i] = get(predicted + 3 * joint + i) - truth[3 * joint + i];
        }
        return error;
    }

    DEVICE Distances distances(int joint, Root root, float softening) const {
        if (!known(joint)) return {0, 0, 0};
        const Point absolute = error(joint);
        const float length = sqrtf((absolute * absolute).sum() + softening);
        if (!known(root.first) || !known(root.second)) return {length, absolute / length, 0};
        const Point relative = absolute - (error(root.first) + error(root.second)) / 2;
        const float from_root = sqrtf((relative * relative).sum() + softening);
        return {length + from_root, absolute / length, relative / from_root};
    }
};

KERNEL joint_distances(float* shares, const Real* poses, const float* targets, const int* matched,
                       const float* count, Sizes sizes, Root root, float softening) {
    const Pose pose(poses, targets, matched, sizes);
    float sum = 0;
    for (int joint = lane(); joint < sizes.coordinates / 3; joint += WARP) {
        sum += pose.distances(joint, root, softening).sum;
    }
    sum = team_sum(sum);
    if (lane() == 0) shares[blockIdx.x] = 3 * sum / *count;
}

KERNEL joint_distance_backward(Real* dposes, const float* dy, const Real* poses,
                               const float* targets, const int* matched, const float* count,
                               Sizes sizes, Root root, float softening) {
    const Pose pose(poses, targets, matched, sizes);
    const int joints = sizes.coordinates / 3;
    Point droot = 0;
    for (int joint = lane(); joint < joints; joint += WARP) {
        droot += pose.distances(joint, root, softening).relative;
    }
    UNROLL for (int i = 0; i < 3; ++i) droot[i] = team_sum(droot[i]) / 2;
    for (int joint = lane(); joint < joints; joint += WARP) {
        const Distances own = pose.distances(joint, root, softening);
        const float as_root = (joint == root.first) + (joint == root.second);
        const Point gradient = (own.absolute + own.relative - droot * as_root) * (3 * *dy / *count);
        UNROLL for (int i = 0; i < 3; ++i) {
            put(dposes + blockIdx.x * sizes.coordinates + 3 * joint + i, gradient[i]);
        }
    }
}
