// Three correlated mediators between two correlated causes and an outcome, in standard units, under dmgpy's default
// prior but for flat intercepts. Sufficient statistics. Observed order: x, m0, m1, m2, z, y.
functions {
  // A complete district's likelihood, powers of the prior and Jacobian. V^-1 = T' T, and E E' is its sum of squares.
  real district(matrix T, matrix E, int n) {
    int k = rows(T);
    return dot_product(n - 1 + linspaced_vector(k, 2, k + 1), log(diagonal(T))) - 0.5 * dot_self(to_vector(T * E));
  }
  matrix triangle(vector d, vector u) {
    return rows(d) == 2 ? [[d[1], 0], [u[1], d[2]]] : [[d[1], 0, 0], [u[1], d[2], 0], [u[2], u[3], d[3]]];
  }
}
data { int n; vector[6] sd; matrix[6, 6] C; }  // C C' = centred sum of squares
transformed data {
  matrix[6, 6] R = cholesky_decompose(tcrossprod(diag_pre_multiply(inv(sd), C)[{1, 5, 2, 3, 4, 6}]));
  matrix[2, 2] X = R[1 : 2, 1 : 2] * sqrt(n / (n - 1.0));  // with the prior's one row
  matrix[2, 5] XM = R[1 : 2, 1 : 5];
  matrix[3, 5] M = R[3 : 5, 1 : 5];
  matrix[4, 6] P = R[{1, 3, 4, 5}];
}
parameters { matrix[3, 2] B; row_vector[4] c; vector[6] logd; vector[4] u; }
model {
  vector[6] d = exp(logd);
  matrix[3, 3] T = triangle(d[3 : 5], u[2 : 4]);
  matrix[3, 5] BX = B * XM;
  row_vector[6] cP = c * P;
  target += district(triangle(d[1 : 2], u[1 : 1]), X, n) + district(T, M - BX, n) - 3 * sum(log1p(columns_dot_self(T)));
  target += (n + 1) * logd[6] - 0.5 * square(d[6]) * dot_self(R[6] - cP) - 2 * log1p(square(d[6]));
  target += -0.5 * (dot_self(to_vector(BX)) + dot_self(cP)) / (n - 1);
}
generated quantities {
  vector[26] theta;
  {
    matrix[2, 2] F = inverse(triangle(exp(logd[1 : 2]), u[1 : 1]));
    matrix[3, 3] G = inverse(triangle(exp(logd[3 : 5]), u[2 : 4]));
    vector[6] z = to_vector(normal_rng(zeros_vector(6), inv_sqrt(n)));
    theta = append_row(append_row(append_row(to_vector(B), c'), append_row(to_vector(tcrossprod(F))[{1, 2, 4}], to_vector(tcrossprod(G))[{1, 2, 3, 5, 6, 9}])),
                       append_row(append_row(exp(-2 * logd[6]), F * z[1 : 2]), append_row(G * z[3 : 5], z[6] * exp(-logd[6]))));
  }
}
