// Scalar invariance of q correlated factors with k = p / q items each, under dmgpy's default prior, in pooled standard
// units. Latents marginalised; sufficient statistics. So that no one group or item carries the origin or the unit, it is
// sampled with each factor's log standard deviations and means summing to 0 over the groups, and with all loadings free.
// In these coordinates the uniform direction is |l|^-k, with the precision P = |l|^2 / k.
data {
  int G; int p; int q;
  array[G] int n;
  array[G] vector[p] ybar;
  array[G] matrix[p, p] C;  // C C' = centred sum of squares
}
transformed data {
  int k = p %/% q;
  array[p] int factor;
  for (i in 1:p) factor[i] = (i - 1) %/% k + 1;
  real unit = inv_sqrt(mean(n));
}
parameters {
  vector<offset=0.7, multiplier=unit>[p] loading;
  vector<multiplier=unit>[p] level;
  array[q] sum_to_zero_vector[G] logs;
  array[q] sum_to_zero_vector[G] means;
  array[G] cholesky_factor_corr[q] R;
  array[G] vector<offset=-0.7, multiplier=2 * unit>[p] logv;
}
model {
  for (g in 1:G) {
    matrix[q, q] root = diag_pre_multiply(exp(to_vector(logs[:, g])), R[g]);
    matrix[p, p] L = cholesky_decompose(add_diag(tcrossprod(diag_pre_multiply(loading, root[factor])), exp(logv[g])));
    vector[p] miss = sqrt(n[g]) * (ybar[g] - level - loading .* to_vector(means[factor, g]));
    target += -n[g] * sum(log(diagonal(L))) - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, append_col(C[g], miss))));
    target += sum(logv[g] - 2 * log1p_exp(logv[g]));
    target += lkj_corr_cholesky_lupdf(R[g] | 1);
  }
  for (j in 1:q) {
    real log_precision = log(dot_self(segment(loading, (j - 1) * k + 1, k)) / k);
    vector[G] scaled = 2 * logs[j] + log_precision;
    target += -0.5 * k * log_precision + sum(scaled - 2 * log1p_exp(scaled));
    target += 0.5 * (G - 1) * log_precision - exp(log_precision) * dot_self(means[j]);
  }
  target += -0.005 * dot_self(level + loading .* to_vector(means[factor, 1]));
}
generated quantities {
  vector[2 * p - q + G * (p + (q * (q + 1)) %/% 2) + (G - 1) * q] theta;  // with markers, and the first group's means at 0
  {
    vector[q] marker;
    int at = p;
    for (j in 1:q) marker[j] = loading[(j - 1) * k + 1];
    theta[1:p] = level + loading .* to_vector(means[factor, 1]);
    for (i in 1:p) if ((i - 1) % k) { at += 1; theta[at] = loading[i] / marker[factor[i]]; }
    for (g in 1:G) {
      matrix[q, q] Phi = tcrossprod(diag_pre_multiply(marker .* exp(to_vector(logs[:, g])), R[g]));
      theta[(at + 1):(at + p)] = exp(logv[g]);
      at += p;
      for (j in 1:q) { theta[(at + 1):(at + j)] = Phi[1:j, j]; at += j; }
      if (g > 1) { theta[(at + 1):(at + q)] = marker .* (to_vector(means[:, g]) - to_vector(means[:, 1])); at += q; }
    }
  }
}
