/* A small SIMT machine for the PTX that Triton emits. opcodes.py writes one C function for each opcode against this. */
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
typedef int8_t s8; typedef int16_t s16; typedef int32_t s32; typedef int64_t s64;
typedef u64 Lanes[32];
enum { PLAIN, BRANCH, RETURN, BARRIER, COLLECTIVE };
enum { READ, WRITE, ATOMIC };

typedef struct { u32 who, epoch; } Touch; /* `who` is a thread, counted from 1; `epoch` counts its program's barriers. */
typedef struct { Touch write, read, other_read, atomic; } Word;
typedef struct { u64 start, end; Word *words; u64 shift; } Block; /* A word is 1 << shift bytes. */
typedef struct { u32 writer, written, readers, read; u64 when; } Byte; /* Of shared memory, by warp */
typedef struct { u32 epoch, index; u8 *shared; Byte *bytes; u64 fenced[32]; } Program;
typedef struct { u64 descriptor, when; int transposed, first, rows, group; } Pending;
typedef struct Machine Machine;
typedef struct { Lanes *r; Program *program; Machine *m; int index, pc[32], waiting, together, pendings, group; u32 alive; u64 executed; Pending pending[256]; } Warp;
typedef struct Op { void (*run)(Warp *, const struct Op *, u32); const int *operands; s64 offset; int kind, guard, negated, count; } Op;
struct Machine {
    const Op *ops; Lanes *constants; Block *blocks;
    int block_count, registers, threads, shared_bytes, grid[3], resident, races, at;
    u64 seed, limit, executed, longest;
    char fault[200];
    Block *last; jmp_buf escape;
};

#define FAULT(...) (snprintf(w->m->fault, 200, __VA_ARGS__), longjmp(w->m->escape, 1))
#define R(i) (op->operands[i] >= 0 ? w->r[op->operands[i]] : w->m->constants[~op->operands[i]])
#define EACH for (int l = 0; l < 32; l++) if (mask >> l & 1)
#define BITS(to, from, name) static inline to name(from x) { union { from a; to b; } u = {x}; return u.b; }
BITS(float, u32, f32) BITS(u32, float, of_f32) BITS(double, u64, f64) BITS(u64, double, of_f64)
BITS(_Float16, u16, half) BITS(u16, _Float16, of_f16)
static inline float f16(u16 x) { return half(x); }
static inline float ftz(float x) { return fabsf(x) < 1.17549435e-38f ? copysignf(0, x) : x; }

static inline int unordered(Warp *w, Touch earlier, Touch now) {
    int same_program = (earlier.who - 1) / w->m->threads == w->program->index;
    return earlier.who && earlier.who != now.who && !(same_program && earlier.epoch < now.epoch);
}

static __attribute__((noinline, unused)) void *global(Warp *w, int lane, u64 at, int size, int how) {
    Machine *m = w->m; Block *b = m->last;
    if (at % size) FAULT("misaligned address");
    if (!b || at < b->start || at >= b->end) {
        int low = 0, high = m->block_count;
        while (high - low > 1) { int middle = (low + high) / 2; if (m->blocks[middle].start <= at) low = middle; else high = middle; }
        b = m->last = m->blocks + low;
    }
    if (at < b->start || at + size > b->end) FAULT("illegal address, %lld bytes into a tensor of %llu", (long long)(at - b->start), (unsigned long long)(b->end - b->start));
    if (!m->races) return (void *)at;
    if (!b->words) b->shift = 2, b->words = calloc((b->end - b->start) / 4 + 1, sizeof(Word));
    for (; size < 1 << b->shift; b->shift--) { /* Threads may each own a part of a word. */
        u64 count = 2 * (((b->end - b->start) >> b->shift) + 1);
        b->words = realloc(b->words, count * sizeof(Word));
        while (count--) b->words[count] = b->words[count / 2];
    }
    Touch now = {w->program->index * m->threads + w->index * 32 + lane + 1, w->program->epoch};
    for (Word *x = b->words + ((at - b->start) >> b->shift), *end = x + (size >> b->shift); x < end; x++) {
        if (unordered(w, x->write, now)) FAULT("race in global memory: thread %u wrote what thread %u now uses", x->write.who - 1, now.who - 1);
        if (how != ATOMIC && unordered(w, x->atomic, now)) FAULT("race in global memory with an atomic operation");
        if (how != READ && (unordered(w, x->read, now) || unordered(w, x->other_read, now))) FAULT("race in global memory: thread %u writes what another read", now.who - 1);
        if (how == READ) { if (unordered(w, x->read, now)) x->other_read = x->read; x->read = now; }
        else if (how == WRITE) x->write = now;
        else if (!unordered(w, x->atomic, now)) x->atomic = now;
    }
    return (void *)at;
}

/* `written` is the new content, or NULL for a read. Warps that write the same bytes do not race. */
static __attribute__((noinline, unused)) void *shared(Warp *w, u32 at, int size, const void *written) {
    Program *p = w->program; u32 me = 1u << w->index;
    if (at % size || (u64)at + size > w->m->shared_bytes) FAULT("illegal address %u in shared memory", at);
    for (int i = 0; w->m->races && i < size; i++) {
        Byte *x = p->bytes + at + i;
        int changes = written && ((u8 *)written)[i] != p->shared[at + i];
        if (x->written == p->epoch && !(x->writer & me) && (changes || !written)) FAULT("race in shared memory at %u: no barrier after a write", at + i);
        if (changes && x->read == p->epoch && x->readers & ~me) FAULT("race in shared memory at %u: no barrier after a read", at + i);
        if (written) x->writer = (x->written == p->epoch ? x->writer : 0) | me, x->written = p->epoch, x->when = w->m->executed;
        else x->readers = (x->read == p->epoch ? x->readers : 0) | me, x->read = p->epoch;
    }
    return p->shared + at;
}

/* Hopper: rows of a K=16 operand that a matrix descriptor points to. `out` is NULL when the product is waited for. */
static __attribute__((unused)) void described(Warp *w, Pending p, float (*out)[16]) {
    u32 start = (p.descriptor & 0x3FFF) << 4, leading = (p.descriptor >> 16 & 0x3FFF) << 4, stride = (p.descriptor >> 32 & 0x3FFF) << 4;
    u32 mode = p.descriptor >> 62, width = mode ? 256 >> mode : 16;
    for (int row = p.first; row < p.first + p.rows; row += p.transposed ? 8 : 1)
        for (int k = 0; k < 16; k += p.transposed ? 1 : 8) {
            u32 at = start + (p.transposed ? row * 2 % width + row * 2 / width * (mode ? leading : stride) + k % 8 * width + k / 8 * (mode ? stride : leading)
                                           : row % 8 * width + row / 8 * stride + k / 8 * (mode ? 16 : leading));
            at ^= (at >> 7 & (width / 16 - 1)) << 4;
            u16 *eight = shared(w, at, 16, NULL);
            Byte *x = w->program->bytes + at;
            if (x->when > p.when) FAULT("shared memory at %u changed under a product that was not waited for", at);
            if (x->when > w->program->fenced[w->index] && x->when > w->program->fenced[__builtin_ctz(x->writer)]) FAULT("no proxy fence between a write at %u and wgmma", at);
            for (int i = 0; out && i < 8; i++) out[row - p.first + i * p.transposed][k + i * !p.transposed] = f16(eight[i]);
        }
    if (w->pendings == 256) FAULT("too many products that were not waited for");
    if (out && w->m->races) w->pending[w->pendings++] = p;
}
static inline void fragment_a(Warp *w, const Op *op, int first, float a[16][16]) {
    for (int j = 0; j < 4; j++) for (int l = 0; l < 32; l++) for (int h = 0; h < 2; h++)
        a[l / 4 + j % 2 * 8][l % 4 * 2 + j / 2 * 8 + h] = f16(R(first + j)[l] >> 16 * h);
}
static inline float dot16(const float *a, const float *b) { float sum = 0; for (int k = 0; k < 16; k++) sum += a[k] * b[k]; return sum; }
