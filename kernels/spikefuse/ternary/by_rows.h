// The product with a row in each lane, so that all lanes share an activation and reach a group's
// end together, whatever its size. A panel of rows meets a batch of vectors in registers.
#pragma once
#include <omp.h>

#include "steps.h"

template <class Step> class ByRows {
 public:
  static void multiply(const CpuProduct& p, int threads, i64* missing_bytes) {
    // A thread prepares as many vectors at once as its L2 cache holds.
    const i64 steps = round_up(p.columns, kLanes) / Step::kColumns;
    const i64 fitting = (1 << 19) / (sizeof(Operand) * kMostVectors * (steps + 1));
    const i64 length = even_part(p.vectors, std::clamp<i64>(fitting, 1, 32) * kMostVectors);
    const i64 words = round_up(p.word_matrix().columns, kLanes);
    const i64 scales = round_up(p.scale_matrix().columns, kLanes);
    const Scratch<Operand> all_operands(threads * length * steps, missing_bytes);
    const Scratch<Column> all_columns(threads * (words + scales), missing_bytes);
    if (*missing_bytes) return;
    const i64 panels = ceil_div(p.rows, kRows), tasks = ceil_div(p.vectors, length) * panels;
#pragma omp parallel num_threads(threads)
    {
      Operand* const operands = all_operands.get() + omp_get_thread_num() * length * steps;
      Column* const columns = all_columns.get() + omp_get_thread_num() * (words + scales);
      i64 prepared = -1;
#pragma omp for schedule(static) nowait
      for (i64 task = 0; task < tasks; ++task) {
        const i64 first = task / panels * length, end = std::min(first + length, p.vectors);
        const i64 size = even_part(end - first, kMostVectors);
        const Panel panel{task % panels * kRows, columns, columns + words};
        for (i64 vector = first; vector < end; vector += size) {
          const i64 count = std::min(size, end - vector);
          const Batch batch{vector, count, operands + (vector - first) * steps};
          if (prepared != first) prepare(p, batch);
          multiply_panel(p, panel, batch, vector == first);
        }
        prepared = first;
      }
    }
  }

 private:
  static constexpr int kAcross = Step::kAcross, kRows = kAcross * kLanes;
  static constexpr int kMostVectors = Step::kMostVectors;
  static constexpr int kBlock = 16 * kLanes;  // columns whose words are transposed together
  using Operand = typename Step::Operand;
  using Column = Floats[kAcross];  // a word, a scale or a sum for each row of a panel

  struct Panel {
    i64 first_row;
    Column *words, *scales;
  };

  struct Batch {
    i64 first_vector, count;
    Operand* operands;  // [step, vector]
  };

  // A small last part would leave a thread idle, or registers unused.
  static i64 even_part(i64 count, i64 most) { return ceil_div(count, ceil_div(count, most)); }

  static void prepare(const CpuProduct& p, const Batch& batch) {
    with_format(p.format, p.x, [&](const auto* x) {
      for (i64 column = 0; column < p.columns; column += kLanes)
        for (i64 v = 0; v < batch.count; ++v) {
          float values[kLanes];
          const auto* from = x + (batch.first_vector + v) * p.columns + column;
          store(values, load(from, p.columns - column), kLanes);
          Operand* to = batch.operands + column / Step::kColumns * batch.count + v;
          UNROLLED for (int step = 0; step < kLanes / Step::kColumns; ++step)
            to[step * batch.count] = Step::prepare(values + step * Step::kColumns);
        }
    });
  }

  // Transposes what the columns [begin, end) are the first to need, and fetches as much of the next
  // panel: a line of each of many rows is no pattern that a processor would follow by itself.
  static INLINE void read(const CpuProduct& p, const Panel& panel, i64 begin, i64 end, i64 group) {
    const auto words = p.word_matrix();
    const auto scales = p.scale_matrix();
    for (i64 a = 0, row = panel.first_row; a < kAcross; ++a, row += kLanes) {
      if (begin % kBlock == 0)
        words.copy_transposed(row, begin / 16, panel.words[begin / 16] + a, kAcross);
      if (group % kLanes == 0 && begin == group * p.group_size)
        scales.copy_transposed(row, group, panel.scales[group] + a, kAcross);
    }
    const i64 next = panel.first_row + kRows;
    for (i64 at = begin * kRows / 16; at < end * kRows / 16; at += 16)
      __builtin_prefetch(p.words + next * words.columns + at, 0, 2);
    for (int at = 0; at < kRows; at += 16)
      __builtin_prefetch(p.scales + next * scales.columns + group * kRows + at, 0, 2);
  }

  // totals += scales * the sums over the columns [begin, end), which belong to one group.
  template <int kVectors>
  __attribute__((noinline)) static void add_run(const Column* words, unsigned begin, unsigned end,
                                                const Operand* operands, const Column& scales,
                                                Column* totals) {
    Floats sums[kVectors][kAcross] = {};
    operands += i64(begin) / Step::kColumns * kVectors;
    const auto step = [&](const Column& codes, int place) INLINED {
      Floats weights[kAcross];
      UNROLLED for (int a = 0; a < kAcross; ++a)
        weights[a] = Step::weights(Words(codes[a]) >> 2 * place);
      UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Floats x = in_register(Step::lanes(*operands++));
        UNROLLED for (int a = 0; a < kAcross; ++a)
          sums[v][a] = Step::add(weights[a], x, sums[v][a]);
      }
    };
    unsigned column = begin;
    if (column % 16 == 0)  // whole words need only constant shifts
      for (; column + 16 <= end; column += 16)
        UNROLLED for (int place = 0; place < 16; place += Step::kColumns)
          step(words[column / 16], place);
    for (; column < end; column += Step::kColumns) step(words[column / 16], column % 16);
    UNROLLED for (int v = 0; v < kVectors; ++v)
      UNROLLED for (int a = 0; a < kAcross; ++a)
        totals[v][a] = multiply_add(scales[a], sums[v][a], totals[v][a]);
  }

  static void multiply_panel(const CpuProduct& p, const Panel& panel, const Batch& batch,
                             bool unread) {
    Column totals[kMostVectors] = {};
    for (i64 begin = 0, group = 0; begin < p.columns;) {
      const i64 group_end = (group + 1) * p.group_size;
      const i64 end = std::min({round_up(begin + 1, kBlock), group_end, p.columns});
      if (unread) read(p, panel, begin, end, group);
      with_constant<kMostVectors>(batch.count, [&](auto count) {
        add_run<count>(panel.words, begin, end, batch.operands, panel.scales[group], totals);
      });
      begin = end, group += end == group_end;
    }
    with_format(p.format, p.y, [&](auto* y) {
      for (i64 v = 0; v < batch.count; ++v)
        for (i64 a = 0, row = panel.first_row; a < kAcross; ++a, row += kLanes)
          store(y + (batch.first_vector + v) * p.rows + row, totals[v][a], p.rows - row);
    });
  }
};
