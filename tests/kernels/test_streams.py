"""The random words, against published values and the published algorithm."""

import numba
import numpy as np

from tasep_torch.kernels.cpu.simd import first_lane, full
from tasep_torch.kernels.cpu.streams import next_word, open_stream


@numba.njit
def philox(seed, a, b, c, d):
    words = open_stream(seed, full(1, a, np.uint32), full(1, b, np.uint32), full(1, c, np.uint32), d)
    return [first_lane(word) for word in words]


def test_philox_gives_the_known_answers_of_random123():
    assert philox(np.uint64(0), 0, 0, 0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    pi = philox(np.uint64(0x299F31D0A4093822), 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)
    assert pi == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


def xoshiro128_plus(state):
    """One step, line by line as in Blackman and Vigna's xoshiro128plus.c."""
    s = state.copy()
    word = s[0] + s[3]
    t = s[1] << 9
    s[2] ^= s[0]
    s[3] ^= s[1]
    s[1] ^= s[2]
    s[0] ^= s[3]
    s[2] ^= t
    s[3] = (s[3] << 11) | (s[3] >> 21)
    return word, s


def test_a_stream_steps_as_xoshiro128_plus():
    state = np.random.default_rng(0).integers(2**32, size=(4, 100), dtype=np.uint32)
    word, after = next_word(tuple(state))  # it has only operators, so NumPy can run it
    expected_word, expected_after = xoshiro128_plus(state)
    np.testing.assert_array_equal(word, expected_word)
    np.testing.assert_array_equal(after, expected_after)
