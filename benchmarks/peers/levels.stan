// A factor with three indicators and some causes at each of two levels, under dmgpy's default prior. The factors and
// the cluster effects are integrated out, the causes are conditioned on, and clusters of one size share a scatter.
// Each level is in its standard units, with loadings a on a factor of residual variance 1, and coefficients g.
functions {
  real log_prior(vector a, vector g, matrix R, vector v) {
    real u = dot_self(a) / 3;
    return 0.5 * (rows(g) - 1) * log(u) - 2 * log1p(u) - 0.5 * u * quad_form(R, g) - 2 * sum(log1p(v));
  }
  real log_scatter(matrix Sigma, matrix residuals, real n) {
    matrix[3, 3] L = cholesky_decompose(Sigma);
    return -n * sum(log(diagonal(L))) - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, residuals)));
  }
  vector in_data_units(vector a, vector g, vector v, vector sy, vector sx) {
    vector[3] b = a .* sy;
    return append_row(append_row(b[2:3] / b[1], b[1] * g ./ sx), append_row(v .* square(sy), square(b[1])));
  }
}
data {
  int kx; int kw; int G; real df; vector[G] size; vector[G] count;
  vector[3] sy_within; vector[3] sy_between; vector[kx] sx; vector[kw] sw; matrix[kx, kx] Rx; matrix[kw, kw] Rw;
  matrix[3 + kx, 3 + kx] pooled;  // a root of the scatter of (y, x) about the clusters' means
  array[G] matrix[4 + kx + kw, 4 + kx + kw] means;  // and of the means of (y, x, w, 1) in the clusters of each size
  real softness;
}
transformed data {
  int m = 4 + kx + kw;
  vector[3] ratio = sy_within ./ sy_between;
  matrix[3, 3 + kx] Y = pooled[1:3];
  matrix[kx, 3 + kx] X = pooled[4:];
  matrix[m, G * m] all;
  for (s in 1:G) all[, (s - 1) * m + 1:s * m] = means[s];
  matrix[3, G * m] Ybar = all[1:3];
  matrix[m - 3, G * m] Z = all[4:];
}
parameters {
  vector<offset=0.6>[3] a; vector[kx] g; vector[3] logv;
  vector<offset=0.6>[3] b; vector[kw] h; vector[3] t; vector[3] mu;
}
model {
  vector[3] v = exp(logv);
  vector[3] vb = softness * log1p_exp(t);
  vector[3] ar = a .* ratio;
  matrix[3, 3] within = add_diag(ar * ar', v .* square(ratio));
  matrix[3, 3] between = add_diag(b * b', vb);
  matrix[3, G * m] E = Ybar - append_col(append_col(ar * g', b * h'), mu) * Z;
  target += log_scatter(add_diag(a * a', v), Y - a * (g' * X), df);
  for (s in 1:G) target += log_scatter(between + within / size[s], block(E, 1, (s - 1) * m + 1, 3, m), count[s]);
  target += log_prior(a, g, Rx, v) + log_prior(b, h, Rw, vb) - 0.005 * dot_self(mu) + sum(logv) + sum(log_inv_logit(t));
}
generated quantities {
  vector[15 + kx + kw] theta = append_row(append_row(in_data_units(a, g, exp(logv), sy_within, sx),
                                                     in_data_units(b, h, softness * log1p_exp(t), sy_between, sw)), mu);
}
