// Linear growth over six waves, on a covariate, under dmgpy's default prior but for flat means. Latents marginalised;
// sufficient statistics. Observed order: y0..y5, x.
data { int n; vector[7] ybar; vector[7] sd; matrix[7, 7] C; }  // C C' = centred sum of squares
transformed data {
  matrix[6, 2] T = append_col(rep_vector(1, 6), linspaced_vector(6, 0, 5));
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
  vector[2] omega = [1 + square(l / F[2, 2]), square(F[1, 1] / F[2, 2])]' / square(F[1, 1]) .* square(sd[1 : 2]);
  target += -n * sum(log(diagonal(L))) - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, E)));
  target += -0.5 * ((n - 1) * logv[7] + xx / v[7]) + sum(logv) - 2 * sum(log1p(v ./ square(sd)));
  target += -3 * logd[1] - 4 * logd[2] - 2.5 * sum(log(omega / 2 + 1.0 / 3)) - 0.05 * dot_self(b * sd[7] ./ sd[1 : 2]);
}
generated quantities {
  vector[15] theta = append_row(append_row(append_row(b, level - b * ybar[7]), exp(logv)),
                                [exp(2 * logd[1]), exp(logd[1]) * l, square(l) + exp(2 * logd[2]),
                                 normal_rng(ybar[7], exp(logv[7] / 2) / sqrt(n))]');
}
