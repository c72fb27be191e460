// A general factor and four specific ones on 16 indicators, in standard units, under dmgpy's default prior but for
// flat intercepts. Latents marginalised by Woodbury's identity; sufficient statistics. Sampled as loadings on
// standardised factors, with the Jacobian back.
data { int n; vector[16] sd; matrix[16, 16] C; }  // C C' = centred sum of squares
transformed data {
  matrix[16, 16] SS = tcrossprod(diag_pre_multiply(inv(sd), C));
  matrix[16, 4] Z = rep_matrix(0, 16, 4);
  array[4] int marker = {1, 5, 9, 13};
  array[12] int others = {2, 3, 4, 6, 7, 8, 10, 11, 12, 14, 15, 16};
  array[12] int theirs = {1, 1, 1, 5, 5, 5, 9, 9, 9, 13, 13, 13};
  for (k in 1 : 4) Z[4 * k - 3 : 4 * k, k] = rep_vector(1, 4);
}
// The multipliers only narrow the random starts: wide ones get stuck with a factor's sign flipped.
parameters { vector<offset=0.6, multiplier=0.2>[16] g; vector<offset=0.6, multiplier=0.2>[16] a; vector[16] logv; }
model {
  vector[16] prec = exp(-logv);
  vector[5] s2 = append_row(dot_self(g) / 16, Z' * square(a) / 4);  // each factor's variance on its own scale
  matrix[16, 5] G = append_col(g, diag_pre_multiply(a, Z));
  matrix[16, 5] H = diag_pre_multiply(prec, G);
  matrix[5, 5] L = cholesky_decompose(add_diag(symmetrize_from_lower_tri(G' * H), 1));
  target += -(n - 1) * (sum(log(diagonal(L))) + 0.5 * (sum(logv) + sum(prec))) + 0.5 * sum(chol2inv(L) .* quad_form(SS, H));
  target += sum(logv) - 2 * (sum(log1p_exp(logv)) + sum(log1p(s2))) - dot_product([7, 1, 1, 1, 1], log(s2));
}
generated quantities {
  vector[64] theta = append_row(
      append_row(append_row(g[2 : 16] / g[1], a[others] ./ a[theirs]), append_row(exp(logv), square(append_row(g[1], a[marker])))),
      to_vector(normal_rng(g * std_normal_rng() + a .* (Z * to_vector(normal_rng(zeros_vector(4), 1))), exp(logv / 2))) / sqrt(n));
}
