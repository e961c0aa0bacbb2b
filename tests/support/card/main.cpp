// Runs the kernel once: its arguments come from standard input, and its last buffer goes to standard output.
// Each buffer is allocated at exactly its size, so that the address sanitizer sees any overrun.

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <vector>

#define AP_INT_MAX_W 4096
#include <ap_int.h>

extern "C" void hedgerow_trees(const ap_uint<512>*, const ap_uint<128>*, const double*, double*, int, int, int, int);

template <typename Word>
static std::vector<Word> receive(int64_t bytes) {
    std::vector<Word> words(bytes / sizeof(Word));
    if (fread(static_cast<void*>(words.data()), sizeof(Word), words.size(), stdin) * sizeof(Word) != size_t(bytes)) abort();
    return words;
}

int main() {
    static_assert(sizeof(ap_uint<512>) == 64 && sizeof(ap_uint<128>) == 16, "these must lie as in the card's memory");
    std::cout.rdbuf(std::cerr.rdbuf());  // a stream that would hang real hardware only prints a warning
    const auto head = receive<int64_t>(64);
    const auto beats = receive<ap_uint<512>>(head[0]);
    const auto entries = receive<ap_uint<128>>(head[1]);
    const auto sums_in = receive<double>(head[2]);
    auto sums_out = receive<double>(head[3]);
    hedgerow_trees(beats.data(), entries.data(), sums_in.data(), sums_out.data(), head[4], head[5], head[6], head[7]);
    fwrite(sums_out.data(), sizeof(double), sums_out.size(), stdout);
}
