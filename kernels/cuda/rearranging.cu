// Putting rows of `width` elements in another order. Constants: Real, PACK.
#include "common.cuh"

DEVICE float key(const Real* score) { return isnan(get(score)) ? INF : get(score); }

// A thread for each score counts those that come before it. With PACK = 1.
KERNEL top_k(int size, int* chosen, const Real* scores, int rows, int count) {
    const int at = thread_index(), window = at / rows, row = at % rows;
    if (at >= size) return;
    const float own = key(scores + at);
    int rank = 0;
    for (int other = 0; other < rows; ++other) {
        const float rival = key(scores + window * rows + other);
        rank += rival > own || (rival == own && other < row);
    }
    if (rank < count) chosen[window * count + rank] = row;
}

// From x (windows, rows, width) to y (windows, count, width).
KERNEL take(int size, Real* y, const Real* x, const int* chosen, int rows, int count, int width) {
    const int at = thread_index() * PACK, place = at / width;
    if (at >= size) return;
    store(y + at, load(x + (place / count * rows + chosen[place]) * width + at % width));
}

// Into a `dx` of zeros.
KERNEL take_backward(int size, Real* dx, const Real* dy, const int* chosen, int rows, int count,
                     int width) {
    const int at = thread_index() * PACK, place = at / width;
    if (at >= size) return;
    store(dx + (place / count * rows + chosen[place]) * width + at % width, load(dy + at));
}

// From x (outer, first, second, width) to y (outer, second, first, width).
KERNEL swap(int size, Real* y, const Real* x, int first, int second, int width) {
    const int at = thread_index() * PACK, row = at / width;
    if (at >= size) return;
    const int outer = row / first / second, i = row % first, j = row / first % second;
    store(y + at, load(x + ((outer * first + i) * second + j) * width + at % width));
}
