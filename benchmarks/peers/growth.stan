// Linear growth over six waves, on a covariate, under dmgpy's default prior but for flat means. Latents marginalised;
// sufficient statistics; time centred and scaled. Observed order: y0..y5, x.
data { int n; vector[7] ybar; vector[7] sd; matrix[7, 7] C; }  // C C' = centred sum of squares
transformed data {
  real unit = sqrt(17.5 / 6);
  matrix[6, 2] T = append_col(rep_vector(1, 6), linspaced_vector(6, -2.5, 2.5) / unit);
  matrix[2, 2] back = [[1, -2.5 / unit], [0, 1 / unit]];
  real s2 = exp(2 * mean(log(sd[1 : 6])));
  matrix[6, 6] R = cholesky_decompose(tcrossprod(C[1 : 6]) - tcrossprod(C[1 : 6] * C[7 : 7]') / dot_self(C[7]));
  real xx = dot_self(C[7]);
  vector[6] slope = C[1 : 6] * C[7]' / xx;
}
parameters { vector[2] level; vector[2] b; vector[2] logd; real l; vector[7] logv; }
model {
  vector[7] v = exp(logv);
  matrix[2, 2] F = [[exp(logd[1]), 0], [l, exp(logd[2])]];
  matrix[6, 6] L = cholesky_decompose(add_diag(tcrossprod(T * F), v[1 : 6]));
  matrix[6, 8] E = append_col(R, append_col(sqrt(n) * (ybar[1 : 6] - T * level), sqrt(xx) * (slope - T * b)));
  vector[2] variances = rows_dot_self(F);
  target += -n * sum(log(diagonal(L))) - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, E)));
  target += -0.5 * ((n - 1) * logv[7] + xx / v[7]) + sum(logv) - 2 * sum(log1p(v ./ square(sd)));
  target += 2 * sum(logd) - 0.5 * log(variances[2]) - 2 * sum(log1p(variances / s2)) - 0.5 * dot_self(b * sd[7]) / s2;
}
generated quantities {
  vector[15] theta;
  {
    matrix[2, 2] V = tcrossprod(back * [[exp(logd[1]), 0], [l, exp(logd[2])]]);
    theta = append_row(append_row(append_row(back * b, back * (level - b * ybar[7])), exp(logv)),
                       [V[1, 1], V[1, 2], V[2, 2], normal_rng(ybar[7], exp(logv[7] / 2) / sqrt(n))]');
  }
}
