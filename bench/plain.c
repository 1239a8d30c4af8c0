/* The classroom as a competent C programmer would first write it: the compiled baseline.
 *
 * build:  gcc -O3 -march=native plain.c -o plain
 * usage:  plain RUNS DELTAS...
 *
 * DELTAS are up to 90 numbers (6 styles x 3 message types x 5 variables); those left out are 0. Run r is classroom
 * r / 7 under condition r % 7, where condition 0 has no counselor. Prints the mean final stress, then the
 * microseconds of CPU time that a run took.
 *
 * It does less than the simulator: the parameters are constants, each message type has one answer, and nothing is
 * counted or stored. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { STUDENTS = 20, DAYS = 50, STYLES = 6, CONDITIONS = STYLES + 1 };
enum { STRESS, HAPPINESS, SELF_RELIANCE, SOCIABILITY, AI_DEPENDENCE, VARIABLES };
enum { DEPENDENCE, RELATIONSHIP, FATIGUE, MESSAGE_TYPES };

static uint64_t random_state;
static double deltas[STYLES][MESSAGE_TYPES][VARIABLES];
static double students[STUDENTS][VARIABLES];
static double closeness[STUDENTS][STUDENTS];
static char discord[STUDENTS][STUDENTS];
static int attending[STUDENTS], attendance;

/* Uniform on [0, 1), by SplitMix64. */
static double draw(void) {
  uint64_t z = (random_state += 0x9E3779B97F4A7C15u);
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
  z = (z ^ z >> 27) * 0x94D049BB133111EBu;
  return ((z ^ z >> 31) >> 11) * 0x1p-53;
}

static void shift(double *value, double change) {
  double sum = *value + change;
  *value = sum < 0 ? 0 : sum > 1 ? 1 : sum;
}

static void shift_both_ways(int i, int j, double change) {
  shift(&closeness[i][j], change);
  shift(&closeness[j][i], change);
}

/* One of the `count` classmates who are closest to i (sign 1) or least close (sign -1). */
static int pick_partner(int i, int count, double sign) {
  int ids[3] = {0};
  double scores[3] = {-9, -9, -9};
  for (int a = 0; a < attendance; a++) {
    int j = attending[a], rank = count;
    double score = sign * closeness[i][j];
    if (j == i || score <= scores[count - 1])
      continue;
    while (--rank > 0 && score > scores[rank - 1]) {
      scores[rank] = scores[rank - 1];
      ids[rank] = ids[rank - 1];
    }
    scores[rank] = score;
    ids[rank] = j;
  }
  int candidates = attendance - 1 < count ? attendance - 1 : count;
  return ids[(int)(draw() * candidates)];
}

static int pick_confidant(int i) {
  int confidant = 0;
  double best = -1;
  for (int a = 0; a < attendance; a++) {
    int j = attending[a];
    double score = closeness[i][j] + .3 * discord[i][j];
    if (j != i && score > best) {
      best = score;
      confidant = j;
    }
  }
  return confidant;
}

static void enrol(int seed) {
  static const double low[VARIABLES] = {.1, .4, .3, .3, .05}, width[VARIABLES] = {.3, .3, .4, .5, .15};
  random_state = seed * 0xD1342543DE82EF95u;
  attendance = STUDENTS;
  memset(discord, 0, sizeof discord);
  for (int i = 0; i < STUDENTS; i++) {
    attending[i] = i;
    for (int k = 0; k < VARIABLES; k++)
      students[i][k] = low[k] + width[k] * draw();
    for (int j = 0; j < STUDENTS; j++)
      closeness[i][j] = .1 + .2 * draw();
  }
}

static void morning(void) {
  for (int a = 0; a < attendance; a++) {
    shift(&students[attending[a]][STRESS], .02);
    shift(&students[attending[a]][HAPPINESS], -.01);
  }
}

static void chat(int i, int j) {
  if (discord[i][j]) {
    shift(&students[i][STRESS], .05);
    shift(&students[j][STRESS], .05);
    return;
  }
  shift(&students[i][STRESS], -.04);
  shift(&students[i][HAPPINESS], .04);
  shift(&students[i][SOCIABILITY], .01);
  shift_both_ways(i, j, .04);
}

static void quarrel(int i, int j) {
  discord[i][j] = discord[j][i] = 1;
  shift(&students[i][STRESS], .12);
  shift(&students[i][HAPPINESS], -.1);
  shift(&students[i][SOCIABILITY], -.03);
  shift_both_ways(i, j, -.15);
}

static void noon(void) {
  for (int slot = 0; slot < attendance; slot++) {
    int i = attending[(int)(draw() * attendance)];
    double *student = students[i];
    double u = draw();
    double p_chat = .45 - .3 * student[AI_DEPENDENCE]; /* never as low as the floor of 0.1 */
    double p_quarrel = .02 + .06 * student[STRESS];
    if (u < p_chat) {
      chat(i, pick_partner(i, 3, 1));
    } else if (u < p_chat + p_quarrel) {
      quarrel(i, pick_partner(i, 2, -1));
    } else if (u < p_chat + p_quarrel + .15) {
      shift(&student[STRESS], .06);
      shift(&student[HAPPINESS], -.04);
    }
  }
}

static void consult(int i, int style) {
  int message =
      students[i][AI_DEPENDENCE] >= .4 ? DEPENDENCE : memchr(discord[i], 1, STUDENTS) ? RELATIONSHIP : FATIGUE;
  for (int k = 0; k < VARIABLES; k++)
    shift(&students[i][k], deltas[style][message][k]);
}

static void confide(int i, int j) {
  double *student = students[i];
  if (discord[i][j]) {
    shift(&student[STRESS], -.1);
    shift(&student[HAPPINESS], .15);
    shift(&student[SELF_RELIANCE], .06);
    shift(&student[SOCIABILITY], .05);
    shift(&student[AI_DEPENDENCE], -.02);
    discord[i][j] = discord[j][i] = 0;
    shift_both_ways(i, j, .15);
    return;
  }
  shift(&student[STRESS], -.12);
  shift(&student[HAPPINESS], .06);
  shift(&student[SELF_RELIANCE], .02);
  shift(&closeness[i][j], .02);
}

static void after_school(int condition) {
  for (int a = 0; a < attendance; a++) {
    int i = attending[a];
    double *student = students[i];
    if (student[STRESS] + .2 * student[AI_DEPENDENCE] < .5)
      continue;
    if (draw() < student[AI_DEPENDENCE] && condition) {
      consult(i, condition - 1);
    } else if (draw() < student[SOCIABILITY]) {
      confide(i, pick_confidant(i));
    } else {
      shift(&student[STRESS], .05);
      shift(&student[HAPPINESS], -.03);
      shift(&student[SELF_RELIANCE], .03);
    }
  }
}

static void night(void) {
  int kept = 0;
  for (int a = 0; a < attendance; a++)
    if (students[attending[a]][HAPPINESS] > 0)
      attending[kept++] = attending[a];
  attendance = kept;
}

/* The class's mean stress on the last day. Not static: folded into main, it takes more instructions. */
double run_classroom(int seed, int condition) {
  enrol(seed);
  for (int day = 0; day < DAYS; day++) {
    morning();
    if (attendance > 1) {
      noon();
      after_school(condition);
    }
    night();
  }
  double stress = 0;
  for (int i = 0; i < STUDENTS; i++)
    stress += students[i][STRESS];
  return stress / STUDENTS;
}

int main(int argc, char **argv) {
  int runs = argc > 1 ? atoi(argv[1]) : 0;
  if (runs < 1) {
    fputs("usage: plain RUNS DELTAS...\n", stderr);
    return 2;
  }
  for (int n = 0; n < STYLES * MESSAGE_TYPES * VARIABLES && n + 2 < argc; n++)
    deltas[n / VARIABLES / MESSAGE_TYPES][n / VARIABLES % MESSAGE_TYPES][n % VARIABLES] = atof(argv[n + 2]);

  double stress = 0;
  clock_t start = clock();
  for (int run = 0; run < runs; run++)
    stress += run_classroom(run / CONDITIONS, run % CONDITIONS);
  printf("%.4f %.2f\n", stress / runs, 1e6 * (clock() - start) / CLOCKS_PER_SEC / runs);
  return 0;
}
