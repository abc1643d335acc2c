// Patches and pooling, with a thread for each pack. Constants: Real, PACK.
#include "common.cuh"

// An image is (windows, frames, bands, channels), and its patches are
// (windows, frames, bands, patch_frames, patch_bands, channels).
struct Sizes {
    int frames, bands, channels, patch_frames, patch_bands;
};

constexpr int OUTSIDE = -1;

// The position that a patch's tap reads; with `way` = -1, the one whose tap reads `position`.
DEVICE int neighbour(int position, int tap, int way, Sizes sizes) {
    const int down = way * (tap / sizes.patch_bands - (sizes.patch_frames - 1) / 2);
    const int across = way * (tap % sizes.patch_bands - (sizes.patch_bands - 1) / 2);
    const int frame = position / sizes.bands % sizes.frames + down;
    const int band = position % sizes.bands + across;
    const bool inside = frame >= 0 && frame < sizes.frames && band >= 0 && band < sizes.bands;
    return inside ? position + down * sizes.bands + across : OUTSIDE;
}

KERNEL unfold(int size, Real* patches, const Real* x, Sizes sizes) {
    const int at = thread_index() * PACK, taps = sizes.patch_frames * sizes.patch_bands;
    if (at >= size) return;
    const int row = at / sizes.channels, channel = at % sizes.channels;
    const int from = neighbour(row / taps, row % taps, 1, sizes);
    store(patches + at, from == OUTSIDE ? Pack(0) : load(x + from * sizes.channels + channel));
}

KERNEL unfold_backward(int size, Real* dx, const Real* dpatches, Sizes sizes) {
    const int at = thread_index() * PACK, taps = sizes.patch_frames * sizes.patch_bands;
    if (at >= size) return;
    const int position = at / sizes.channels, channel = at % sizes.channels;
    Pack sum = 0;
    for (int tap = 0; tap < taps; ++tap) {
        const int reader = neighbour(position, tap, -1, sizes);
        if (reader == OUTSIDE) continue;
        sum += load(dpatches + (reader * taps + tap) * sizes.channels + channel);
    }
    store(dx + at, sum);
}

// From x (outer, 2, inner) to y (outer, inner). A NaN wins.
KERNEL max_pool(int size, Real* y, const Real* x, int inner) {
    const int at = thread_index() * PACK;
    if (at >= size) return;
    const int from = at + at / inner * inner;
    Pack first = load(x + from);
    const Pack second = load(x + from + inner);
    UNROLL for (int i = 0; i < PACK; ++i) {
        if (second[i] > first[i] || isnan(second[i])) first[i] = second[i];
    }
    store(y + at, first);
}

KERNEL max_pool_backward(int size, Real* dx, const Real* dy, const Real* x, int inner) {
    const int at = thread_index() * PACK;
    if (at >= size) return;
    const int from = at + at / inner * inner;
    const Pack first = load(x + from), second = load(x + from + inner), gradient = load(dy + at);
    Pack later;
    UNROLL for (int i = 0; i < PACK; ++i) later[i] = second[i] > first[i];
    store(dx + from, gradient * (Pack(1) - later));
    store(dx + from + inner, gradient * later);
}
