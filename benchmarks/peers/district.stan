// A complete district in standard units, under dmgpy's default prior but for flat intercepts. V^-1 = W' A' A W, where
// W whitens the data and A is Bartlett's triangle, whose entries are then nearly independent.
data { int n; int p; vector[p] sd; matrix[p, p] C; }  // C C' = centred sum of squares
transformed data {
  int m = choose(p, 2);
  matrix[p, p] R = diag_pre_multiply(inv(sd), C);
  matrix[p, p] W = inverse(R);
  vector[p] power = n - 1 + linspaced_vector(p, 2, p + 1);
  array[p * p] int pick = rep_array(p + m + 1, p * p);
  array[p + m] int lower_part;
  int used = p;
  for (j in 1 : p) for (i in j : p) {
    used += i > j;
    pick[(j - 1) * p + i] = i > j ? used : j;
    lower_part[i > j ? used : j] = (j - 1) * p + i;
  }
}
parameters { vector<offset=0.5 * log(n), multiplier=inv_sqrt(2 * n)>[p] logd; vector[m] u; }
model {
  vector[p] d = exp(logd);
  matrix[p, p] A = to_matrix(append_row(append_row(d, u), 0)[pick], p, p);
  target += dot_product(power, logd) - 0.5 * (dot_self(d) + dot_self(u));
  target += -(p + 3) / 2.0 * sum(log(columns_dot_self(A * W) / 2 + 0.5));
}
generated quantities {
  vector[2 * p + m] theta;
  {
    matrix[p, p] F = mdivide_right_tri_low(R, to_matrix(append_row(append_row(exp(logd), u), 0)[pick], p, p));
    theta = append_row(to_vector(multiply_lower_tri_self_transpose(F))[lower_part],
                       F * to_vector(normal_rng(zeros_vector(p), inv_sqrt(n))));
  }
}
