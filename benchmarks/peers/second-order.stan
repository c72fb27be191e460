// Four factors of four indicators under a general one, in standard units, under dmgpy's default prior but for flat
// intercepts. Latents marginalised by Woodbury's identity; sufficient statistics. Sampled in standardised coordinates
// (the factors' sds s, their correlations g with the general one, loadings a / s), with the Jacobian back.
data { int n; vector[16] sd; matrix[16, 16] C; }  // C C' = centred sum of squares
transformed data {
  matrix[16, 16] SS = tcrossprod(diag_pre_multiply(inv(sd), C));
  matrix[16, 4] Z = rep_matrix(0, 16, 4);
  array[16] int pick; array[12] int owner;
  for (k in 1 : 4) for (j in 1 : 4) {
    Z[4 * k - 4 + j, k] = 1;
    pick[4 * k - 4 + j] = j == 1 ? k : 3 * k + j;
    if (j < 4) owner[3 * k - 3 + j] = k;
  }
}
parameters { vector[4] logs; vector<offset=0.8, multiplier=0.2>[12] a; vector<lower=0, upper=1>[4] g; vector[16] logv; }
model {
  vector[4] s = exp(logs);
  vector[4] rest = 1 - square(g);
  vector[16] lam = append_row(s, a)[pick];
  vector[4] r2 = Z' * square(lam) / 4;  // each factor's variance on its own scale
  real general = dot_product(square(g), r2) / 4;
  vector[16] prec = exp(-logv);
  vector[4] h = g ./ rest;
  real c = 1 + dot_product(g, h);
  matrix[4, 4] L = cholesky_decompose(add_diag(-(h / c) * h', inv(rest) + Z' * (square(lam) .* prec)));
  target += -(n - 1) * (sum(log(diagonal(L))) + 0.5 * (sum(logv) + sum(log(rest)) + log(c)));
  target += -0.5 * ((n - 1) * sum(prec) - sum(chol2inv(L) .* quad_form(SS, diag_pre_multiply(lam .* prec, Z))));
  target += sum(logs) + sum(logv) - 0.5 * sum(log(r2)) - log(general);
  target += -2 * (sum(log1p_exp(logv)) + sum(log1p(rest .* r2)) + log1p(general));
}
generated quantities {
  vector[52] theta;
  {
    vector[4] s = exp(logs);
    vector[4] f = g * std_normal_rng() + to_vector(normal_rng(0, sqrt(1 - square(g))));
    vector[16] means = to_vector(normal_rng(append_row(s, a)[pick] .* (Z * f), exp(logv / 2))) / sqrt(n);
    theta = append_row(append_row(append_row(a ./ s[owner], g[2 : 4] .* s[2 : 4] / (g[1] * s[1])), exp(logv)),
                       append_row(append_row((1 - square(g)) .* square(s), square(g[1] * s[1])), means));
  }
}
