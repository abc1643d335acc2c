// Unit intensity vectors (frames, channels - 1, bins) from complex spectra (frames, channels, bins),
// with a thread for each bin of each frame.
#include "common.cuh"

struct Bin {
    const float* spectra;
    int spectrum, vector, bins;  // where this bin first occurs in each array, and the stride

    DEVICE Bin(const float* spectra, int at, int channels, int bins)
        : spectra(spectra),
          spectrum(at + at / bins * (channels - 1) * bins),
          vector(spectrum - at / bins * bins),
          bins(bins) {}
    DEVICE Vector<2> channel(int c) const { return load<2>(spectra + 2 * (spectrum + c * bins)); }
    DEVICE float intensity(int axis) const { return (channel(0) * channel(axis + 1)).sum(); }
    DEVICE float length(int axes, float floor) const {
        float square = floor * floor;
        for (int axis = 0; axis < axes; ++axis) square += intensity(axis) * intensity(axis);
        return sqrtf(square);
    }
};

KERNEL directions(int size, float* units, const float* spectra, int channels, int bins,
                  float floor) {
    if (thread_index() >= size) return;
    const Bin bin(spectra, thread_index(), channels, bins);
    const float length = bin.length(channels - 1, floor);
    for (int axis = 0; axis < channels - 1; ++axis) {
        units[bin.vector + axis * bins] = bin.intensity(axis) / length;
    }
}

// Halved, since the inverse transform counts a bin twice.
KERNEL directions_backward(int size, float* dspectra, const float* dunits, const float* spectra,
                           int channels, int bins, float floor) {
    if (thread_index() >= size) return;
    const Bin bin(spectra, thread_index(), channels, bins);
    const float length = bin.length(channels - 1, floor);
    float along = 0;
    for (int axis = 0; axis < channels - 1; ++axis) {
        along += dunits[bin.vector + axis * bins] * (bin.intensity(axis) / length);
    }
    Vector<2> dw = 0;
    for (int axis = 0; axis < channels - 1; ++axis) {
        const float across = dunits[bin.vector + axis * bins] - bin.intensity(axis) / length * along;
        const float dintensity = across / (2 * length);
        dw += bin.channel(axis + 1) * dintensity;
        store(dspectra + 2 * (bin.spectrum + (axis + 1) * bins), bin.channel(0) * dintensity);
    }
    store(dspectra + 2 * bin.spectrum, dw);
}
