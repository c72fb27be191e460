// The abilities model and prior with missing cells. Latents and gaps marginalised; rows grouped by pattern,
// so each pattern costs one factorisation. Coordinates as in abilities.stan.
data {
  int n; int g; array[g] int count; array[g] int k;  // each pattern's rows and seen columns
  array[g, 9] int seen; matrix[9, n] Y; vector[9] ybar;
}
parameters {
  vector[3] logs; vector<offset=1>[6] a; cholesky_factor_corr[3] R; vector[9] logv;
  vector<offset=ybar, multiplier=0.1>[9] mu;
}
model {
  vector[3] s = exp(logs);
  vector[9] v = exp(logv);
  matrix[9, 3] G = diag_pre_multiply(append_row(s, a)[{1, 4, 5, 2, 6, 7, 3, 8, 9}], R[{1, 1, 1, 2, 2, 2, 3, 3, 3}]);
  matrix[9, 9] S = add_diag(tcrossprod(G), v);
  int first = 1;
  for (j in 1 : g) {
    array[k[j]] int own = seen[j, 1 : k[j]];
    matrix[k[j], k[j]] L = cholesky_decompose(S[own, own]);
    target += -count[j] * sum(log(diagonal(L)))
              - 0.5 * dot_self(to_vector(mdivide_left_tri_low(L, block(Y, 1, first, k[j], count[j]) - rep_matrix(mu[own], count[j]))));
    first += count[j];
  }
  target += -0.05 * dot_self(a ./ s[{1, 1, 2, 2, 3, 3}]) - 0.005 * dot_self(mu);
  target += -1.5 * sum(logv) - 0.5 * sum(inv(v));
  target += (4 - 2 - 9) * sum(logs) + (1 - 9) * log(R[2, 2]) - 9 * log(R[3, 3])
            - 0.5 * dot_self(to_vector(mdivide_left_tri_low(R, diag_matrix(inv(s)))));
}
generated quantities {
  vector[30] theta;
  {
    vector[3] s = exp(logs);
    matrix[3, 3] Phi = tcrossprod(diag_pre_multiply(s, R));
    theta = append_row(append_row(a ./ s[{1, 1, 2, 2, 3, 3}], mu),
                       append_row(append_row(exp(logv), diagonal(Phi)), [Phi[1, 2], Phi[1, 3], Phi[2, 3]]'));
  }
}
