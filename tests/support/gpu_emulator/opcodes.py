"""What each PTX opcode does, as C against `machine.h`. One that is not known raises KeyError.

`.approx` and `.full` functions are exact here.
"""

import re

import numpy as np

# As the first enum of machine.h
KINDS = {"bra": 1, "ret": 2, "bar": 3, "barrier": 3} | dict.fromkeys(
    ["shfl", "redux", "vote", "elect", "mma", "wgmma", "ldmatrix", "stmatrix", "syncwarp"], 4
)
_TYPE = re.compile(r"[bsuf](8|16|32|64)(x2)?|pred")
_SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_EITHER = {"add": "A + B", "sub": "A - B", "mul": "A * B", "neg": "-A", "mov": "A"}
_REALS = _EITHER | {
    "fma": "fma#(A, B, C)", "div": "A / B", "rcp": "1 / A", "abs": "fabs#(A)", "min": "fmin#(A, B)",
    "max": "fmax#(A, B)", "sqrt": "sqrt#(A)", "rsqrt": "1 / sqrt#(A)", "ex2": "exp2#(A)", "lg2": "log2#(A)",
}  # fmt: skip
_INTEGERS = _EITHER | {
    "mad": "A * B + C", "div": "B ? A / B : -1", "rem": "B ? A % B : -1", "abs": "A < 0 ? -A : A",
    "min": "A < B ? A : B", "max": "A > B ? A : B", "and": "A & B", "or": "A | B", "xor": "A ^ B", "not": "~A",
    "shl": "(u32)b[l] < 64 ? (u64)A << (u32)b[l] : 0", "shr": "(u32)b[l] < 64 ? A >> (u32)b[l] : -(A < 0)",
    "popc": "__builtin_popcountll(A)",
}  # fmt: skip


def _width(kind):
    return 1 if kind == "pred" else int(re.search(r"\d+", kind)[0]) * (2 if kind.endswith("x2") else 1)


def _read(kind, bits, flush=False):
    if kind[0] == "f":
        return f"ftz(f32({bits}))" if flush and kind == "f32" else f"{kind}({bits})"
    if kind == "pred":
        return f"({bits} & 1)"
    return f"(s64)({kind})({bits})" if kind[0] == "s" else f"(u64)(u{kind[1:]})({bits})"


def _written(kind, value, flush=False):
    if kind[0] == "f":
        return f"of_f32(ftz({value}))" if flush and kind == "f32" else f"of_{kind}({value})"
    return f"({value}) & 1" if kind == "pred" else value


def _formula(text, kind, flush, shift=0):
    text = text.replace("#", "" if kind == "f64" else "f")
    return re.sub(r"\b[ABC]\b", lambda m: _read(kind, f"{m[0].lower()}[l] >> {shift}", flush), text)


def _lanewise(name, parts, kinds, count):
    """C for one lane, in which d is the first operand, and a, b, c and e are the next."""
    kind, flush = kinds[-1], "ftz" in parts
    if {"sat", "NaN", "relu", "abs" if name != "abs" else "", "cc", "rz", "rm", "rp", "xorsign"} & set(parts):
        raise KeyError
    if name == "mov" or name == "cvta":
        return "d[l] = a[l];"
    if name == "selp":
        return "d[l] = c[l] & 1 ? a[l] : b[l];"
    if name == "setp":
        how = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(parts[1], parts[1])
        test = {"nan": "A != A || B != B", "num": "A == A && B == B"}.get(how) or (
            f"A {_SIGNS[how[:2]]} B " + ("|| A != A || B != B" if how[2:] == "u" else "&& A == A && B == B")
        )
        if kind == "f16x2":
            test = test.replace("B", "C").replace("A", "B")
            return f"d[l] = {_formula(test, 'f16', False)}; a[l] = {_formula(test, 'f16', False, 16)};"
        return {3: f"d[l] = {_formula(test, kind, flush)};"}[count]
    if name == "cvt":
        to, value = kinds[0], _read(kind, "a[l]", flush)
        if to == "f16x2":
            return "d[l] = (u32)of_f16(f32(a[l])) << 16 | of_f16(f32(b[l]));"
        for mode, function in {"rzi": "trunc", "rmi": "floor", "rpi": "ceil", "rni": "rint"}.items():
            value = f"{function}({value})" if mode in parts else value
        if to[0] != "f" and kind[0] == "f":
            low, high = np.iinfo(f"{'u' * (to[0] == 'u')}int{to[1:]}").min, 2 ** (_width(to) - (to[0] == "s")) - 1
            return f"double x = {value}; d[l] = x != x ? 0 : (s64)fmin(fmax(x, {low}.), {high}.);"
        return f"d[l] = {_written(to, value, flush)};"
    if kinds == ["f32", "f16"] and name in ("add", "sub") and count == 3:  # Blackwell's mixed precision
        return f"d[l] = of_f32(f16(a[l]) {'+' if name == 'add' else '-'} f32(b[l]));"
    if len(kinds) > 1:
        raise KeyError
    if name == "bfe":
        return f"""int n = c[l] & 255; u64 x = {_read(kind, "a[l]")} >> (b[l] & 255);
            d[l] = n ? ({kind[0]}64)(x << (64 - n)) >> (64 - n) : 0;"""
    if name == "bfi":
        return "u64 m = ((1ull << (e[l] & 255)) - 1) << (c[l] & 255); d[l] = b[l] & ~m | a[l] << (c[l] & 255) & m;"
    if name == "shf":
        amount = "(c[l] & 31)" if "wrap" in parts else "((u32)c[l] > 32 ? 32 : (u32)c[l])"
        return "d[l] = (b[l] << 32 | (u32)a[l]) " + (f"<< {amount} >> 32;" if "l" in parts else f">> {amount};")
    if name == "prmt" and len(parts) == 2:
        return """u64 x = b[l] << 32 | (u32)a[l], y = 0;
            for (int i = 0; i < 4; i++) {
                int s = c[l] >> 4 * i; s8 z = x >> 8 * (s & 7); y |= (u64)(u8)(s & 8 ? z >> 7 : z) << 8 * i; }
            d[l] = y;"""
    if name == "lop3":
        return """u64 y = 0; for (int i = 0; i < 8; i++) if (e[l] >> i & 1)
            y |= (i & 4 ? a[l] : ~a[l]) & (i & 2 ? b[l] : ~b[l]) & (i & 1 ? c[l] : ~c[l]); d[l] = y;"""
    if name in ("min", "max") and kind == "f32" and count == 4:  # Blackwell's
        return f"d[l] = {_written(kind, _formula(f'f{name}f(f{name}f(A, B), C)', kind, flush), flush)};"
    if count != 1 + len(
        set(re.findall(r"\b[ABC]\b", ((_REALS if kind[0] == "f" else _INTEGERS)[name]).replace("b[l]", "B")))
    ):
        raise KeyError
    if kind.endswith("x2"):
        one, width = kind[:3], int(kind[1:3])
        low, high = (_written(one, _formula(_REALS[name], one, flush, shift), flush) for shift in (0, width))
        return f"d[l] = {low} | (u64){high} << {width};"
    if kind[0] == "f":
        return f"d[l] = {_written(kind, _formula(_REALS[name], kind, flush), flush)};"
    text = _INTEGERS[name].replace("C", "c[l]")
    if "hi" in parts:
        text = {"mul": f"(__int128)A * B >> {_width(kind)}"}[name]
    return f"d[l] = {_written(kind, _formula(text, kind, flush))};"


def _memory(name, parts, kind, count):
    """Loads and atomics have their results first, then the address. Stores have the address first."""
    size, is_shared = _width(kind) // 8, any(part.startswith("shared") for part in parts)
    n = {"ld": count - 1, "st": count - 1, "red": count - 1, "atom": (count - 1) // 2}[name]
    place, word = n if name in ("ld", "atom") else 0, f"{'s' if kind[0] == 's' else 'u'}{8 * size}"
    how = {"ld": "READ", "st": "WRITE"}.get(name, "ATOMIC")
    find = f"global(w, l, at[l] + op->offset, {n * size}, {how})"
    if is_shared:
        find = f"shared(w, at[l] + op->offset, {n * size}, {({'ld': 'NULL', 'st': 'x'})[name]})"
    elif "global" not in parts:
        raise KeyError
    given = f"{word} x[] = {{{', '.join(f'R({place + 1 + i})[l]' for i in range(n))}}};" if name != "ld" else ""
    body = "R(i)[l] = p[i];" if name in ("ld", "atom") else ""
    if name == "st":
        body = "p[i] = x[i];"
    elif name != "ld":
        (operation,) = {"add", "min", "max", "and", "or", "xor"} & set(parts) or [{}["atomic"]]
        text = (_REALS if kind[0] == "f" else _INTEGERS)[operation].replace("#", "f")
        text = re.sub(r"\b[AB]\b", lambda m: _read(kind, "p[i]" if m[0] == "A" else "x[i]", True), text)
        body += f"p[i] = {_written(kind, text, True)};"
    return f"u64 *at = R({place}); EACH {{ {given} {word} *p = {find}; for (int i = 0; i < {n}; i++) {{ {body} }} }}"


def _collective(name, parts, kinds, count):
    if name == "shfl":
        lane = {"idx": "l & seg | b & ~seg", "bfly": "l ^ b", "up": "l - b", "down": "l + b"}[parts[2]]
        return {5: f"""Lanes x; memcpy(x, R(1), sizeof x); EACH {{
            int b = R(2)[l] & 31, seg = R(3)[l] >> 8 & 31, edge = l & seg | R(3)[l] & 31 & ~seg, j = {lane};
            R(0)[l] = x[j {">=" if "up" in parts else "<="} edge ? j : l]; }}"""}[count]  # fmt: skip
    if name == "redux":
        step = _formula(_INTEGERS[parts[2]], kinds[0], False).replace("a[l]", "x")
        return f"""if ((u32)R(2)[0] != ~0u) FAULT("redux over part of a warp is not emulated");
            u64 *b = R(1), x = b[0]; for (int l = 1; l < 32; l++) x = {step}; EACH R(0)[l] = x;"""
    if name == "vote":
        result = {"any": "!!x", "all": "x == ~0u", "ballot": "x"}[parts[2]]
        return f"u32 x = 0; EACH x |= (R(1)[l] & 1) << l; EACH R(0)[l] = {result};"
    if name == "elect":
        return "EACH R(0)[l] = 0, R(1)[l] = !l;"
    if name in ("ldmatrix", "stmatrix") and "m8n8" in parts:
        cell = "x[i][l % 4 * 2 + h][l / 4]" if "trans" in parts else "x[i][l / 4][l % 4 * 2 + h]"
        n, row = count - 1, "x[l / 8][l % 8]"
        cells = f"for (int i = 0; i < {n}; i++) EACH for (int h = 0; h < 2; h++)"
        rows = f"for (int l = 0; l < {8 * n}; l++)"
        if name == "ldmatrix":
            return f"""u16 x[4][8][8]; {rows} memcpy({row}, shared(w, R({n})[l] + op->offset, 16, NULL), 16);
                {cells} R(i)[l] = (h ? R(i)[l] : 0) | (u64){cell} << 16 * h;"""
        return f"""u16 x[4][8][8]; {cells} {cell} = R(1 + i)[l] >> 16 * h;
            {rows} memcpy(shared(w, R(0)[l] + op->offset, 16, {row}), {row}, 16);"""
    if name == "mma" and "m16n8k16" in parts and kinds == ["f32", "f16", "f16", "f32"]:
        return """float a[16][16], b[8][16]; fragment_a(w, op, 4, a);
            for (int j = 0; j < 4; j++) EACH
                b[l / 4][l % 4 * 2 + j / 2 * 8 + j % 2] = f16(R(8 + j / 2)[l] >> j % 2 * 16);
            for (int j = 0; j < 4; j++) EACH
                R(j)[l] = of_f32(f32(R(10 + j)[l]) + dot16(a[l / 4 + j / 2 * 8], b[l % 4 * 2 + j % 2]));"""
    if name == "wgmma" and parts[1] == "mma_async" and kinds == ["f32", "f16", "f16"]:
        n = int(re.fullmatch(r"m64n(\d+)k16", parts[4])[1])
        operand = "(Pending){{R({})[0], w->m->executed, R({})[0], {}, {}, w->group}}".format
        b = {7: n // 2 + 1, 9: n // 2 + 4}[count - n // 2]
        a = f"described(w, {operand(n // 2, count - 2, 'w->index % 4 * 16', 16)}, a)"
        return f"""float a[16][16], b[{n}][16]; {a if b == n // 2 + 1 else f"fragment_a(w, op, {n // 2}, a)"};
            described(w, {operand(b, count - 1, 0, n)}, b);
            float sign = (s32)R({b + 2})[0] * (s32)R({b + 3})[0];
            for (int j = 0; j < {n // 2}; j++) EACH R(j)[l] = of_f32((R({b + 1})[l] & 1 ? f32(R(j)[l]) : 0)
                + sign * dot16(a[l / 4 + j / 2 % 2 * 8], b[j / 4 * 8 + l % 4 * 2 + j % 2]));"""
    if name == "wgmma":
        wait = """int kept = 0; for (int i = 0; i < w->pendings; i++) { Pending p = w->pending[i];
            if (p.group < w->group - (int)R(0)[0]) described(w, p, NULL); else w->pending[kept++] = p; }
            w->pendings = kept;"""
        return {"fence": "", "commit_group": "w->group++;", "wait_group": wait}[parts[1]]
    return {"syncwarp": ""}[name]


def body_of(opcode, count):
    parts = opcode.split(".")
    name, kinds = parts[0], [part for part in parts if _TYPE.fullmatch(part)]
    if name in KINDS:
        return _collective(name, parts, kinds, count) if KINDS[name] == 4 else ""
    if opcode.startswith("fence.proxy.async"):
        return "w->program->fenced[w->index] = w->m->executed;"
    if name in ("ld", "st", "atom", "red"):
        return _memory(name, parts, kinds[0], count)
    if name in ("pack", "unpack"):
        width = _width(kinds[0]) // (count - 1)
        if name == "pack":
            return (
                "EACH R(0)[l] = "
                + " | ".join(f"(u64)(u{width})R({i + 1})[l] << {i * width}" for i in range(count - 1))
                + ";"
            )
        return f"for (int i = 0; i < {count - 1}; i++) EACH R(i)[l] = R({count - 1})[l] >> i * {width};"
    names = "".join(f"u64 *{letter} = R({i}); " for i, letter in zip(range(count), "dabce", strict=False))
    code = _lanewise(name, parts, kinds or {}["type"], count)
    return f"{names} if (mask == ~0u) for (int l = 0; l < 32; l++) {{ {code} }} else EACH {{ {code} }}"
