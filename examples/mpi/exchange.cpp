// An ordinary MPI program, which knows nothing of weft. Its ranks pass blocks round a ring and
// check each, until the standard input of rank 0 ends.

#include <poll.h>
#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <numeric>
#include <vector>

#include <mpi.h>

namespace {

/// Every other block is a large message.
std::vector<std::int64_t> block_of(int rank, int round) {
  auto block = std::vector<std::int64_t>(round % 2 == 0 ? 32768 : 16);
  std::iota(block.begin(), block.end(), std::int64_t{rank} * 1'000'003 + round);
  return block;
}

bool input_has_ended() {
  auto input = pollfd{STDIN_FILENO, POLLIN, 0};
  char byte = 0;
  return ::poll(&input, 1, 0) == 1 && ::read(STDIN_FILENO, &byte, 1) <= 0;
}

} // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;

  int wrong = 0;
  int round = 0;
  for (int rounds_left = 20; rounds_left > 0; ++round) {
    const auto out = block_of(rank, round);
    auto in = std::vector<std::int64_t>(out.size());
    const auto count = static_cast<int>(out.size());
    MPI_Sendrecv(out.data(), count, MPI_INT64_T, next, 0, in.data(), count, MPI_INT64_T, previous,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    wrong += in == block_of(previous, round) ? 0 : 1;
    rounds_left -= rank == 0 && input_has_ended() ? 1 : 0;
    MPI_Bcast(&rounds_left, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 0 && round == 3) {
      std::cerr << "exchanging\n";
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    std::cerr << "finished " << round << " rounds with " << wrong << " wrong blocks\n";
  }
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
