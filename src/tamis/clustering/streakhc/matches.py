"""In how many partitionings one row shares a cell with each of many rows.

Every cell has a set of bits, one for each slot that a row can take. The answer is the sum of the
row's t sets. Carry-save adders, eight sets at a time, find it for hundreds of slots per
instruction. Slot s is bit s // words of word s % words, so that unpacking vectorizes too.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tamis.compute import Floats, Ints, jit
from tamis.compute.compiling import jit_inline
from tamis.compute.lanes import WIDTH, load, splat, store
from tamis.compute.tiles import allocate_scratch


class CellBitsets(NamedTuple):
    """`bits` has a set for each cell, then the carries, then an empty set.

    `terms` lists the sets to add, in eights: a row's cells, then the carries of each round.
    `rounds` says where in it each round starts and stops. `digits` takes the binary digits of the
    answer, and `matches` the answer. The float arrays hold bits, one vector to a row.
    """

    psi: int
    bits: Ints
    matches: Ints
    terms: Ints
    rounds: Ints
    digits: Floats
    bit_lanes: Floats
    match_lanes: Floats


def allocate_bitsets(slots: int, psi: int, t: int) -> CellBitsets:
    """Empty cells with capacity for `slots` rows."""
    words, terms, rounds = 64 * -(-slots // 1024), [0] * t, [0]
    sets = t * psi
    for _ in range(-(-t.bit_length() // 3)):  # a round gives three binary digits
        terms += [-1] * (-len(terms) % 8)
        carries = (len(terms) - rounds[-1]) // 8
        rounds.append(len(terms))
        terms += range(sets, sets + carries)
        sets += carries
    heights = 3 * (len(rounds) - 1), sets + 1, 16
    lanes = [allocate_scratch(n * 2 * words // WIDTH, np.float32) for n in heights]
    bits, matches = (each.view(np.uint16).reshape(-1, words) for each in lanes[1:])
    return CellBitsets(psi, bits, matches, np.array(terms) % len(bits), np.array(rounds), *lanes)


@jit_inline
def toggle_member(members: CellBitsets, code: Ints, slot: int) -> None:
    """Put a row into its cells, or take it out again."""
    bits = members.bits
    word, bit = slot % bits.shape[1], 1 << (slot // bits.shape[1])
    for i in range(len(code)):
        bits[np.uintp(i * members.psi + code[i]), np.uintp(word)] ^= bit


@jit(_nrt=False, no_cpython_wrapper=True)
def count_matches(members: CellBitsets, code: Ints) -> None:
    """Fill `members.matches`, which read flat is in the order of the slots."""
    psi, _, _, terms, rounds, digits, bits, matches = members
    width = len(matches) // 16
    for i in range(len(code)):
        terms[i] = i * psi + code[i]
    for step in range(len(rounds) - 1):
        stop = rounds[step + 1]
        for w in range(width):
            ones = twos = fours = splat(bits, 0)
            for group in range((stop - rounds[step]) // 8):
                offset = rounds[step] + 8 * group
                ones, twos, four = _add_four(bits, terms, offset, width, w, ones, twos)
                ones, twos, other_four = _add_four(bits, terms, offset + 4, width, w, ones, twos)
                fours, eight = _add(fours, four, other_four)
                store(bits, terms[np.uintp(stop + group)] * width + w, eight)
            store(digits, 3 * step * width + w, ones)
            store(digits, (3 * step + 1) * width + w, twos)
            store(digits, (3 * step + 2) * width + w, fours)
    for bit_index in range(16):
        for w in range(width):
            value = splat(bits, 0)
            for digit in range(3 * (len(rounds) - 1) - 1, -1, -1):
                value = _append(value, load(digits, digit * width + w), bit_index)
            store(matches, bit_index * width + w, value)


@jit_inline
def _add_four(
    bits: Floats, terms: Ints, offset: int, width: int, w: int, ones: Any, twos: Any
) -> tuple[Any, Any, Any]:
    a, b = terms[np.uintp(offset)], terms[np.uintp(offset + 1)]
    c, d = terms[np.uintp(offset + 2)], terms[np.uintp(offset + 3)]
    ones, two = _add(ones, load(bits, a * width + w), load(bits, b * width + w))
    ones, other_two = _add(ones, load(bits, c * width + w), load(bits, d * width + w))
    twos, four = _add(twos, two, other_two)
    return ones, twos, four


@intrinsic
def _add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """The sum and the carry of three vectors, bit by bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x, y, z = (builder.bitcast(each, ir.VectorType(ir.IntType(32), a.count)) for each in args)
        odd = builder.xor(y, z)
        both = builder.xor(odd, x), builder.or_(builder.and_(y, z), builder.and_(odd, x))
        both = tuple(builder.bitcast(each, a.vector) for each in both)
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(a, 2)(a, b, c), emit


@intrinsic
def _append(_: Any, value: Any, digits: Any, bit_index: Any) -> Any:
    """`2 * value + (digits >> bit_index & 1)`, in each 16-bit word."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        words, index = ir.VectorType(ir.IntType(16), 2 * value.count), ir.IntType(32)
        x, y = (builder.bitcast(each, words) for each in args[:2])
        shift = builder.insert_element(words(None), builder.trunc(args[2], words.element), index(0))
        shift = builder.shuffle_vector(shift, shift, ir.VectorType(index, words.count)(None))
        bit = builder.and_(builder.lshr(y, shift), words([1] * words.count))
        return builder.bitcast(builder.or_(builder.add(x, x), bit), value.vector)

    return value(value, digits, types.intp), emit
