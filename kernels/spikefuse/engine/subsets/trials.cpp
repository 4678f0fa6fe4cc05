// Takes sets of a circuit's neurons through whole trials on a CPU, as batch.h says. A thread takes
// one piece at a time, which stays in its cache, and steps its cells in vector registers as
// lanes.h has it.
#ifdef GENERATED

#include <vector>

#include "../circuits/kick_draws.h"
#include "../circuits/lanes.h"
#include "batch.h"

namespace engine {

constexpr int kWidest = 16;    // lanes of a vector
constexpr int kMostCalm = 28;  // eventful lanes of a group, beyond which a guess does not pay

struct Group : Eventful {
  alignas(64) float inputs[kLanes] = {}, levels[kLanes] = {}, peaks[kLanes] = {};
  unsigned totals[kLanes] = {};

  Group() : Eventful() {}

  int* statuses() { return lanes.rows().row(&Neuron::status, kStatusOffset); }
  Response response(int lane) const { return {inputs[lane], levels[lane], peaks[lane]}; }

  template <class F> void change(int lane, F f) {
    Response x = response(lane);
    f(x);
    inputs[lane] = x.input, levels[lane] = x.level, peaks[lane] = x.peak;
  }
};

class Worker {
 public:
  Worker(const Batch& batch, Piece piece)
      : batch_(batch),
        job_(batch.job),
        piece_(batch, piece),
        groups_((piece_.size + kLanes - 1) / kLanes),
        later_(job_.longest / job_.window + 1) {
    // The lanes that fill the last group stay at rest.
    for (unsigned cell = 0; cell < groups_.size() * kLanes; ++cell) {
      const bool is_used = cell < piece_.size;
      Group& group = groups_[cell / kLanes];
      group.lanes.rows().put(cell % kLanes, is_used ? piece_.at_rest(cell) : as_before(job_, 0, 0));
      group.count += cell < piece_.size + -piece_.size % kWidest;
      if (is_used && piece_.driven(cell).odds())
        kicks_.add(piece_.driven(cell), piece_.number(cell), cell);
    }
  }

  __attribute__((flatten)) void run() {
    const Constants k = constants_of(job_, 0);
    const Trial trial{job_, k, 0};
    for (unsigned first = 0, slot = 0; first <= job_.stop; first += job_.window) {
      const Window now(job_, first, job_.window);
      kicks_.each(job_, now, [&](unsigned cell, unsigned turns) {
        Group& group = groups_[cell / kLanes];
        group.statuses()[cell % kLanes] |= (group.kicks[cell % kLanes] = turns) ? kKicked : 0;
      });
      fired_.clear();
      for (unsigned group = 0; group < groups_.size(); ++group) step(trial, now, group);
      if (again_.count) settle(trial, now);
      slot = wrapped(slot + 1, later_.size());
      for (const auto [sum, weight] : later_[slot]) *sum += weight;
      later_[slot].clear();
      for (const auto [cell, turns] : fired_) fire(cell, turns, first, slot);
    }
    for (unsigned cell = 0; cell < piece_.size; ++cell) {
      const Group& group = groups_[cell / kLanes];
      piece_.result(cell) = {group.totals[cell % kLanes], group.response(cell % kLanes).highest()};
    }
  }

 private:
  void step(const Trial& trial, Window now, unsigned index) {
    Group& group = groups_[index];
    const float fast = batch_.fast, slow = batch_.slow, carried = batch_.carried;
    int eventful = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      group.change(lane, [=](Response& x) { x.decay(fast, slow, carried); });
      eventful += is_eventful(group.statuses()[lane]);
    }
    if (eventful > kMostCalm || group.count < kLanes) {
      group.step(trial, now);
      for (int lane = 0; lane < group.count; ++lane)
        if (group.spikes[lane]) fired_.push_back({index * kLanes + lane, group.spikes[lane]});
    } else {
      const auto due = [sums = group.sums](int turn) { return sums[turn]; };
      const auto none = [](int) { return 0; };
      const Rows<char> rows = group.lanes.rows();
      Word wrong = step_calmly<true>(trial, now, rows, kLanes, none, due, group.noise);
      for (; wrong; wrong &= wrong - 1) {
        const int lane = __builtin_ctzll(wrong), to = again_.count++;
        again_.lanes.rows().put(to, rows.get(lane));
        again_.neurons[to] = index * kLanes + lane, again_.kicks[to] = group.kicks[lane];
        for (int turn = 0; turn < now.turns; ++turn) again_.sums[turn][to] = group.sums[turn][lane];
        if (again_.count == kLanes) settle(trial, now);
      }
    }
    memset(group.sums, 0, now.turns * sizeof group.sums[0]);
  }

  void settle(const Trial& trial, Window now) {
    const int count = again_.count;
    again_.count += -count & kWidest - 1;  // old lanes cost less than a loop over single ones
    again_.step(trial, now);
    for (int lane = 0; lane < count; ++lane) {
      const unsigned cell = again_.neurons[lane];
      groups_[cell / kLanes].lanes.rows().put(cell % kLanes, again_.lanes.rows().get(lane));
      if (again_.spikes[lane]) fired_.push_back({cell, again_.spikes[lane]});
    }
    again_.count = 0;
  }

  // `slot` is that of the next window, whose sums the groups hold.
  void fire(unsigned cell, unsigned turns, int first, unsigned slot) {
    Group* const groups = groups_.data();
    const unsigned count = __builtin_popcount(turns), window = job_.window;
    const unsigned runs = piece_.runs, run = cell % runs;
    const long long member = piece_.member(cell);
    groups[cell / kLanes].totals[cell % kLanes] += count;
    if (job_.capacity)
      write_log(job_, add_for_all(job_.logged, count), piece_.run(cell), piece_.neuron(cell), first,
                turns);
    const Edge* const edges = batch_.edges + batch_.places[member];
    const Edge* const end = edges + batch_.tallies[member].edges;
    for (const Job job = job_; turns; turns &= turns - 1) {
      const int turn = __builtin_ctz(turns);
      groups[cell / kLanes].change(cell % kLanes, [&](Response& x) { x.add(batch_, turn); });
      for (const Edge* edge = edges; edge < end; ++edge) {
        const Synapse synapse(job, edge->synapse);
        const unsigned ahead = turn + 1 + synapse.delay - window;
        const unsigned target = synapse.line * runs + run;
        auto& sums = groups[target / kLanes].sums;
        if (ahead < window) sums[ahead][target % kLanes] += edge->weight;
        else
          later_[wrapped(slot + ahead / window, later_.size())].push_back(
              {&sums[ahead % window][target % kLanes], edge->weight});
      }
    }
  }

  struct Fired {
    unsigned cell, turns;
  };

  struct Arrival {
    int* sum;
    int weight;
  };

  const Batch& batch_;
  const Job job_;
  const Cells piece_;
  std::vector<Group> groups_;
  std::vector<std::vector<Arrival>> later_;  // by window
  std::vector<Fired> fired_;
  Eventful again_{};  // its `neurons` are cells
  KickDraws kicks_{0};
};

}  // namespace engine

extern "C" void advance(const engine::Batch* given, engine::Outcome* outcome) {
  using namespace engine;
  const Batch batch = *given;
  const int members = batch.member_count, pieces = batch.piece_count, sets = batch.set_count;
  const int ranges = batch.ranges;
  on_threads(batch.job.workers, outcome, [&](int) {
#pragma omp for schedule(dynamic, 64)
    for (int member = 0; member < members; ++member) wire(batch, member, {});
#pragma omp for schedule(dynamic)
    for (int piece = 0; piece < pieces; ++piece) Worker(batch, batch.pieces[piece]).run();
    unsigned sums[kRange];
#pragma omp for schedule(dynamic) collapse(2)
    for (int set = 0; set < sets; ++set)
      for (int range = 0; range < ranges; ++range) bound_set(batch, set, range, sums, {});
#pragma omp for schedule(dynamic, 4) collapse(2)
    for (int piece = 0; piece < pieces; ++piece)
      for (int range = 0; range < ranges; ++range) bound_piece(batch, piece, range, sums, {});
#pragma omp for
    for (int member = 0; member < members; ++member) tally(batch, member);
  });
}

#endif
