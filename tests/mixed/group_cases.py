"""Generated models of several groups. To make reference/lavaan-groups.json, with R and lavaan 0.6-14:

python -m tests.mixed.group_cases
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE = Path(__file__).with_name("reference") / "lavaan-groups.json"
FACTORS = "f =~ y1 + y2 + y3 + y4\nh =~ y5 + y6 + y7\n"
SCALAR = "loadings,intercepts"
CASES = {
    "configural": {"groups": 5, "text": FACTORS},
    "partial": {"groups": 4, "text": FACTORS, "equal": SCALAR, "free": ["f =~ y3", "y6 ~ 1"]},
    "unit variances": {"groups": 3, "text": FACTORS, "equal": SCALAR, "std_lv": True},
    "everything": {
        "groups": 3,
        "text": FACTORS + "y1 ~~ y5",
        "equal": f"{SCALAR},means,residuals,residual.covariances,lv.variances,lv.covariances",
    },
    "regressions": {"groups": 2, "text": FACTORS + "h ~ f + x\nf ~ x\nz ~ h", "equal": "regressions,residuals"},
    "an outcome is no indicator": {"groups": 3, "text": FACTORS + "z ~ h + x\nf ~ x\nh ~ x", "equal": SCALAR},
    "labels and values": {
        "groups": 3,
        "text": "f =~ y1 + c(a, a, b)*y2 + c(0.8, NA, 1)*y3 + d*y4\nf ~ c(p, q, r)*x\ny1 ~~ c(0, NA, 0)*y2\n"
        "gap := p - r",
    },
    "labels overrule": {"groups": 2, "text": "f =~ y1 + c(a, b)*y2 + y3 + y4\ngap := a - b", "equal": "loadings"},
    "missing": {"groups": 3, "text": FACTORS, "equal": SCALAR, "missing": 0.1},
}

SCRIPT = """
suppressMessages(library(lavaan))
cases <- jsonlite::read_json("cases.json")
found <- lapply(names(cases), function(name) {
  case <- cases[[name]]
  fit <- suppressWarnings(sem(case$text, read.csv(paste0(name, ".csv")), group = "site", fixed.x = FALSE,
    group.equal = if (is.null(case$equal)) "" else strsplit(case$equal, ",")[[1]], std.lv = isTRUE(case$std_lv),
    group.partial = if (is.null(case$free)) "" else gsub(" ", "", unlist(case$free)),
    missing = if (is.null(case$missing)) "listwise" else "ml"))
  rows <- parameterEstimates(fit)
  names <- with(rows, ifelse(op == "=~", paste(lhs, "->", rhs), ifelse(op == "~~", paste(lhs, "<->", rhs),
    paste(ifelse(op == "~1", "_INT", rhs), "->", lhs))))
  names <- ifelse(rows$op == ":=", rows$lhs, paste(names, "@", c("", lavInspect(fit, "group.label"))[rows$group + 1]))
  free <- rows$se > 0
  c(as.list(fitMeasures(fit, c("chisq", "df", "logl"))),
    list(parameters = setNames(Map(c, rows$est[free], rows$se[free]), names[free])))
})
jsonlite::write_json(setNames(found, names(cases)), "found.json", auto_unbox = TRUE, digits = 4)
"""


def rows(groups, missing=0.0, **_):
    """Two factors, a covariate and an outcome, in groups of unequal size whose rows are mixed."""
    rng, parts = np.random.default_rng(groups), []
    for k in range(groups):
        n = 90 + 25 * k
        x = rng.normal(10 + k, 2, n)
        f = 0.2 * x + rng.normal(0, 1 + 0.1 * k, n)
        h = 0.5 * f + rng.normal(-0.3 * k, 1, n)
        items = np.column_stack([f] * 4 + [h] * 3) * rng.uniform(0.7, 1, 7) + rng.normal(np.arange(7), 0.7, (n, 7))
        items[rng.random(items.shape) < missing] = np.nan
        frame = pd.DataFrame(items, columns=[f"y{j}" for j in range(1, 8)])
        parts.append(frame.assign(x=x, z=h + rng.normal(size=n), site="ECABD"[k]))
    return pd.concat(parts).sample(frac=1, random_state=1).reset_index(drop=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            rows(**case).to_csv(Path(folder, f"{name}.csv"), index=False)
        Path(folder, "cases.json").write_text(json.dumps(CASES))
        Path(folder, "fit.R").write_text(SCRIPT)
        subprocess.run(["Rscript", "fit.R"], cwd=folder, check=True)
        REFERENCE.write_text(Path(folder, "found.json").read_text())
