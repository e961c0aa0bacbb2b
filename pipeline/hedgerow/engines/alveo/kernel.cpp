// Adds a range of trees to each row's running sum, in tree order. Vitis HLS; protocol.py is the host's side of this.
//
//   load the trees: tree t goes to lane t % LANES, as that lane's round t / LANES
//   for each block of rows, for each round, for each row:      one of these every clock
//     for each lane:                                            side by side
//       for each level: take one step down                      each level has a URAM bank, so no port is shared
//     add the lanes' leaves to the row's sum, from first to last
//
// A row comes round again only after a whole block, which is longer than the chain of additions takes.

#if !defined(LANES) || !defined(DEPTH) || !defined(COLUMNS)
#error "define LANES, DEPTH and COLUMNS, as `hedgerow alveo build` does"
#endif

#define AP_INT_MAX_W 4096
#include <ap_int.h>
#include <hls_stream.h>
#include <stdint.h>

const uint64_t MAGIC = 0x776f726567646568;  // "hedgerow"
const int PROTOCOL = 1;
const int BANK_WORDS = 4096;  // one URAM
const int BLOCK_ROWS = 1024;
const int BEATS = COLUMNS / 64;  // a row
const int MISSING = 255;

static_assert(LANES >= 1 && LANES <= 48, "the additions of all lanes must end within a block");
static_assert(DEPTH >= 1 && DEPTH <= 20, "DEPTH is from 1 to 20");
static_assert(COLUMNS >= 64 && COLUMNS <= 512 && COLUMNS % 64 == 0, "a row is from one to eight 64-byte beats");

typedef ap_uint<512> Beat;
typedef ap_uint<8 * COLUMNS> Row;
typedef ap_uint<65> Node;    // bit 64 marks a leaf; below it is the leaf's float64, or else a Split
typedef ap_uint<128> Entry;  // a Node, and where it goes

struct Split {
    ap_uint<12> left;  // in the next level's bank; the right child follows it
    ap_uint<9> column;
    uint8_t operand;  // the highest bin that goes left or, for a set, the bit that answers it
    bool is_set, missing_right;

    explicit Split(uint64_t bits)
        : left(bits & 0xfff),
          column(bits >> 16 & 0x1ff),
          operand(bits >> 32 & 0xff),
          is_set(bits >> 40 & 1),
          missing_right(bits >> 48 & 1) {}

    bool sends_right(uint8_t bin) const {
        return is_set ? (bin & operand) != 0 : bin == MISSING ? missing_right : bin > operand;
    }
};

static double as_double(uint64_t bits) {
#pragma HLS inline
    union {
        uint64_t bits;
        double value;
    } both;
    both.bits = bits;
    return both.value;
}

// Gives the leaf that a row reaches in one tree.
// A walk that has reached its leaf carries it past the remaining levels.
static double walk(const Node banks[DEPTH + 1][BANK_WORDS], int root, const uint8_t bins[COLUMNS]) {
#pragma HLS inline
    Node node = banks[0][root];
    for (int level = 1; level <= DEPTH; level++) {
#pragma HLS unroll
        if (!node[64]) {
            const Split split(node.to_uint64());
            const ap_uint<12> child = split.left + split.sends_right(bins[split.column]);
            node = banks[level][child];
        }
    }
    return as_double(node.to_uint64());
}

// Joins the memory's 64-byte beats into whole rows, shifting each beat in from the top.
static void read_rows(const Beat* beats, int row_count, hls::stream<Row>& rows) {
    Row row = 0;
    int filled = 0;
    for (int beat = 0; beat < row_count * BEATS; beat++) {
#pragma HLS pipeline II = 1
        for (int part = 0; part < BEATS - 1; part++) {
#pragma HLS unroll
            row.range(512 * part + 511, 512 * part) = Beat(row.range(512 * part + 1023, 512 * part + 512));
        }
        row.range(8 * COLUMNS - 1, 8 * COLUMNS - 512) = beats[beat];
        if (++filled == BEATS) {
            rows.write(row);
            filled = 0;
        }
    }
}

static void read_sums(const double* memory, int row_count, hls::stream<double>& sums) {
    for (int row = 0; row < row_count; row++) {
#pragma HLS pipeline II = 1
        sums.write(memory[row]);
    }
}

static void write_sums(hls::stream<double>& sums, int row_count, double* memory) {
    for (int row = 0; row < row_count; row++) {
#pragma HLS pipeline II = 1
        memory[row] = sums.read();
    }
}

// Loads a range of trees and adds them to the sums. With `narrow`, every addition is rounded to float32.
static void add_trees(const Entry* entries, int entry_count, int rounds, bool narrow, int row_count,
                      hls::stream<Row>& rows, hls::stream<double>& before, hls::stream<double>& after) {
    static Node banks[LANES][DEPTH + 1][BANK_WORDS];
#pragma HLS array_partition variable = banks complete dim = 1
#pragma HLS array_partition variable = banks complete dim = 2
#pragma HLS bind_storage variable = banks type = ram_s2p impl = uram
    static Row block[BLOCK_ROWS];
    static double sums[BLOCK_ROWS];
#pragma HLS bind_storage variable = block type = ram_s2p impl = bram
#pragma HLS bind_storage variable = sums type = ram_s2p impl = bram

    // Every run loads its own trees, so none can meet those of an earlier one.
    for (int index = 0; index < entry_count; index++) {
#pragma HLS pipeline II = 1
        const Entry entry = entries[index];
        const int lane = entry.range(79, 72);
        const int level = entry.range(87, 80);
        const int address = entry.range(107, 96);
        banks[lane][level][address] = entry.range(64, 0);
    }

    // One flat loop, so that the pipeline never drains. A short last block still takes all its turns.
    int first = 0, round = 0, row = 0;
    while (first < row_count) {
#pragma HLS pipeline II = 1
#pragma HLS dependence variable = block type = inter direction = RAW dependent = true distance = BLOCK_ROWS
#pragma HLS dependence variable = sums type = inter direction = RAW dependent = true distance = BLOCK_ROWS
        if (first + row < row_count) {
            Row packed;
            double sum;
            if (round == 0) {
                block[row] = packed = rows.read();
                sum = before.read();
            } else {
                packed = block[row];
                sum = sums[row];
            }
            uint8_t bins[COLUMNS];
#pragma HLS array_partition variable = bins complete
            for (int column = 0; column < COLUMNS; column += 8) {
#pragma HLS unroll
                const uint64_t eight = packed.range(8 * column + 63, 8 * column);
                for (int byte = 0; byte < 8; byte++) bins[column + byte] = eight >> 8 * byte;
            }
            for (int lane = 0; lane < LANES; lane++) {
#pragma HLS unroll
                // The float64 sum of two float32s, rounded to float32, is their float32 sum.
                const double wide = sum + walk(banks[lane], round, bins);
                sum = narrow ? (double)(float)wide : wide;
            }
            sums[row] = sum;
            if (round == rounds - 1) after.write(sum);
        }
        if (++row == BLOCK_ROWS) {
            row = 0;
            if (++round == rounds) {
                round = 0;
                first += BLOCK_ROWS;
            }
        }
    }
}

// Reading, adding and writing all run at once, joined by streams.
static void score(const Beat* beats, const Entry* entries, const double* sums_in, double* sums_out, int row_count,
                  int entry_count, int rounds, bool narrow) {
#pragma HLS dataflow
    // A block deep, so that the next block arrives while this one goes through its rounds.
    hls::stream<Row> rows("rows");
    hls::stream<double> before("before"), after("after");
#pragma HLS stream variable = rows depth = BLOCK_ROWS
#pragma HLS stream variable = before depth = BLOCK_ROWS
#pragma HLS stream variable = after depth = BLOCK_ROWS
    read_rows(beats, row_count, rows);
    read_sums(sums_in, row_count, before);
    add_trees(entries, entry_count, rounds, narrow, row_count, rows, before, after);
    write_sums(after, row_count, sums_out);
}

// With no rounds, the kernel writes how it was built instead.
extern "C" void hedgerow_trees(const Beat* beats, const Entry* entries, const double* sums_in, double* sums_out,
                               int row_count, int entry_count, int rounds, int narrow) {
#pragma HLS interface m_axi port = beats offset = slave bundle = rows
#pragma HLS interface m_axi port = entries offset = slave bundle = trees
#pragma HLS interface m_axi port = sums_in offset = slave bundle = before
#pragma HLS interface m_axi port = sums_out offset = slave bundle = after
    if (rounds == 0) {
        const double build[] = {as_double(MAGIC), PROTOCOL, LANES, DEPTH, COLUMNS, BANK_WORDS};
        for (int field = 0; field < 6; field++) sums_out[field] = build[field];
    } else {
        score(beats, entries, sums_in, sums_out, row_count, entry_count, rounds, narrow != 0);
    }
}
