import numpy as np
import pytest

from soundmhpe.autograd import Tensor, ops

SIZE = 40_000
NOISE = 5 / SIZE**0.5  # five deviations of a correlation between independent masks


def factors(seeds, rate=0.5, site=0, windows=None):
    ones = Tensor(np.ones((windows or len(seeds), SIZE)))
    return ops.dropout(ones, rate=rate, seeds=np.array(seeds, np.uint32), site=site).data


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_the_share_dropped_and_the_scale_of_the_rest(rate):
    found = factors([0, 1, 2**32 - 1], rate)
    assert np.unique(found).tolist() == [0, 1 / (1 - rate)]
    assert np.mean(found == 0, 1) == pytest.approx(rate, abs=NOISE * (rate * (1 - rate)) ** 0.5)


def test_a_rate_of_zero_drops_nothing():
    assert np.all(factors([0, 1], 0.0) == 1)


def test_masks_are_independent_across_seeds_sites_and_neighbours():
    masks = [mask for site in range(4) for mask in factors(range(4), site=site)]
    masks += [np.roll(masks[5], lag) for lag in (1, 2, 256)]
    assert np.abs(np.corrcoef(masks) - np.eye(len(masks))).max() < NOISE


def test_a_windows_mask_depends_on_its_seed_and_not_on_its_batch():
    whole = factors([7, 8, 9])
    assert np.array_equal(factors([9, 8]), whole[:0:-1])
    assert np.array_equal(factors([7, 8, 9], windows=1), whole)


def test_the_mask_is_murmur3_of_the_seed_the_site_and_the_index():
    def mix(h):
        h = (h ^ h >> 16) * 0x85EBCA6B % 2**32
        h = (h ^ h >> 13) * 0xC2B2AE35 % 2**32
        return h ^ h >> 16

    assert (mix(1), mix(2**32 - 1)) == (0x514E28B7, 0x81F16F39)  # MurmurHash3 of "", by seed
    key = mix((mix(77) + 5) % 2**32)
    bits = np.array([mix(key ^ mix(index)) for index in range(200)])
    least_kept = bits[0]
    assert np.array_equal(factors([77], least_kept / 2**32, 5)[0, :200] > 0, bits >= least_kept)
