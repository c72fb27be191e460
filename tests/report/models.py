"""One model of each kind that people draw, in lavaan's syntax or as a graph."""


def lines(pattern, numbers):
    return "\n".join(pattern.format(k=k, before=k - 1) for k in numbers) + "\n"


def terms(pattern, numbers):
    return " + ".join(pattern.format(k=k, before=k - 1) for k in numbers)


WAVES = range(1, 5)
ABILITIES = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9\n"
GROWTH = f"defaults growth\ni =~ {terms('1*t{k}', WAVES)}\ns =~ {terms('{before}*t{k}', WAVES)}\n"
MODELS = {
    "cfa": ABILITIES,
    "cross-loading": ABILITIES + "visual =~ x9\nx7 ~~ x8",
    "sem": "ind60 =~ x1 + x2 + x3\ndem60 =~ y1 + y2 + y3 + y4\ndem65 =~ y5 + y6 + y7 + y8\ndem60 ~ ind60\n"
    "dem65 ~ ind60 + dem60\ny1 ~~ y5\ny2 ~~ y4 + y6\ny3 ~~ y7\ny4 ~~ y8\ny6 ~~ y8",
    "mimic": ABILITIES + "visual + textual + speed ~ age + sex",
    "second-order": ABILITIES + "g =~ visual + textual + speed",
    "bifactor": ABILITIES + f"orthogonal\ng =~ {terms('x{k}', range(1, 10))}",
    "growth": GROWTH,
    "quadratic growth": GROWTH + "q =~ 0*t1 + 1*t2 + 4*t3 + 9*t4\n" + lines("t{before} ~~ t{k}", WAVES[1:]),
    "growth with covariates": GROWTH + "i + s ~ age + sex\n" + lines("t{k} ~ c{k}", WAVES),
    "parallel growth": GROWTH + f"i2 =~ {terms('1*u{k}', WAVES)}\ns2 =~ {terms('{before}*u{k}', WAVES)}",
    "cross-lagged": lines("x{k} + y{k} ~ x{before} + y{before}", WAVES[1:]) + lines("x{k} ~~ y{k}", WAVES),
    "three cross-lagged": lines("x{k} + m{k} + y{k} ~ x{before} + m{before} + y{before}", WAVES[1:3])
    + lines("x{k} ~~ y{k} + m{k}\nm{k} ~~ y{k}", WAVES[:3]),
    "random intercepts": f"defaults lavaan\nRIx =~ {terms('1*x{k}', WAVES)}\nRIy =~ {terms('1*y{k}', WAVES)}\n"
    + lines("wx{k} =~ 1*x{k}\nwy{k} =~ 1*y{k}\nwx{k} ~~ wx{k} + wy{k}\nwy{k} ~~ wy{k}", WAVES)
    + lines("wx{k} + wy{k} ~ wx{before} + wy{before}", WAVES[1:])
    + "RIx ~~ RIx + RIy\nRIy ~~ RIy",
    "latent cross-lagged": lines("X{k} =~ a{k} + b{k} + c{k}\nY{k} =~ d{k} + e{k} + f{k}\nX{k} ~~ Y{k}", WAVES[:3])
    + lines("X{k} + Y{k} ~ X{before} + Y{before}", WAVES[1:3]),
    "mediation": "M ~ X\nY ~ X + M",
    "parallel mediation": "M1 + M2 ~ X\nY ~ X + M1 + M2\nM1 ~~ M2",
    "serial mediation": "M1 ~ X\nM2 ~ X + M1\nY ~ X + M1 + M2",
    "feedback": "y1 ~ y2 + x1\ny2 ~ y1 + x2\ny1 ~~ y2",
    "latent feedback": "R =~ ROcc + REd\nF =~ FOcc + FEd\nR ~ F + RPar + RIQ + RSES + FSES\n"
    "F ~ R + RSES + FSES + FIQ + FPar\nR ~~ F",
}
