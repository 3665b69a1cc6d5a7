"""Counts and sums the primes below a limit, each rank taking every size-th number."""

import math
import sys

from mpi4py import MPI


def is_prime(number: int) -> bool:
    return number > 1 and all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def main(limit: int) -> None:
    world = MPI.COMM_WORLD
    primes = [number for number in range(world.rank, limit, world.size) if is_prime(number)]
    count, total = world.reduce(len(primes)), world.reduce(sum(primes))
    if world.rank == 0:
        print(f"{world.size} ranks found {count} primes below {limit}, with the sum {total}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
