"""A model to numbers: the log-posterior with its exact derivatives.

Every density is a small *kernel* of a few *predictors*, each affine in the parameters: eta_k = offset_k + J_k x.
The kernel's derivatives are symbolic, and the J_k are built once, so the Hessian is the sum of J_k' W_kl J_l.
"""
