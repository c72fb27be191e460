// The abilities model with missing values, in standard units, under dmgpy's default prior. Latents and missing values
// marginalised; rows grouped by pattern, so each pattern costs one factorisation. Coordinates as in abilities.stan.
data {
  int n; int g; array[g] int count; array[g] int k;  // each pattern's rows and seen columns
  array[g, 9] int seen; matrix[9, n] Y;
}
parameters {
  vector<offset=0.7, multiplier=0.2>[9] a; cholesky_factor_corr[3] R; vector[9] logv; vector<multiplier=0.1>[9] mu;
}
model {
  vector[9] v = exp(logv);
  matrix[9, 9] S = add_diag(tcrossprod(diag_pre_multiply(a, R[{1, 1, 1, 2, 2, 2, 3, 3, 3}])), v);
  row_vector[3] s2 = columns_dot_self(to_matrix(a, 3, 3)) / 3;
  int first = 1;
  for (j in 1 : g) {
    array[k[j]] int at = seen[j, 1 : k[j]];
    matrix[k[j], k[j]] L = cholesky_decompose(S[at, at]);
    target += -count[j] * sum(log(diagonal(L)))
              - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, block(Y, 1, first, k[j], count[j]) - rep_matrix(mu[at], count[j]))));
    first += count[j];
  }
  target += sum(logv) - 2 * (sum(log1p(v)) + sum(log1p(s2))) - 0.5 * sum(log(s2)) + log(R[2, 2]) - 0.005 * dot_self(mu);
}
generated quantities {
  vector[30] theta = append_row(append_row(a[{2, 3, 5, 6, 8, 9}] ./ a[{1, 1, 4, 4, 7, 7}], exp(logv)),
                                append_row(to_vector(tcrossprod(diag_pre_multiply(a[{1, 4, 7}], R)))[{1, 5, 9, 2, 3, 6}], mu));
}
