// Operations on arrays, in each of the pretty forms.
module @arrays attributes {mhlo.num_partitions = 1 : i32} {
  func.func public @main(%x: tensor<2x3xf32> {tf.aliasing_output = 1 : i32} loc("x"), %i: tensor<2xi32> {jax.buffer_donor = true} loc("p['i']")) -> (tensor<3xf32>, tensor<2x3xf32>, tensor<2xi32>) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %table = stablehlo.constant dense<[[1.5, -2.0e-3, 0x7F800000]]> : tensor<1x3xf32>
    %raw = stablehlo.constant dense<"0x0100FEFF"> : tensor<2xi16>
    %mask = stablehlo.constant dense<[true, false, true]> : tensor<3xi1>
    %ones = stablehlo.constant dense<true> : tensor<9xi1>
    %small = stablehlo.constant dense<[-3, 7]> : tensor<2xi4>
    %z = stablehlo.constant dense<(1.0,-2.0)> : tensor<3xcomplex<f32>>
    %0 = stablehlo.broadcast_in_dim %table, dims = [0, 1] : (tensor<1x3xf32>) -> tensor<2x3xf32>
    %1 = stablehlo.compare LT, %x, %0, TOTALORDER : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
    %2 = stablehlo.select %1, %x, %0 : tensor<2x3xi1>, tensor<2x3xf32>
    %3 = stablehlo.exponential %2 {result_accuracy = #stablehlo.result_accuracy<atol = 1.0e-3, ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<2x3xf32> loc("jit(f)/exp"("model.py":7:3))
    %4 = stablehlo.reduce_precision %3, format = e5m3 : tensor<2x3xf32>
    %5 = stablehlo.pad %4, %zero, low = [1, 0], high = [0, -1], interior = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<3x4xf32>
    %6 = stablehlo.slice %5 [0:3, 1:4:2] : (tensor<3x4xf32>) -> tensor<3x2xf32>
    %7 = stablehlo.transpose %6, dims = [1, 0] : (tensor<3x2xf32>) -> tensor<2x3xf32>
    %8 = stablehlo.dot_general %6, %7, batching_dims = [0] x [1], contracting_dims = [1] x [0], precision = [HIGHEST, DEFAULT] : (tensor<3x2xf32>, tensor<2x3xf32>) -> tensor<3xf32>
    %9 = stablehlo.dot_general %6, %7, contracting_dims = [1] x [0], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false> : (tensor<3x2xf32>, tensor<2x3xf32>) -> tensor<3x3xf32>
    %10 = stablehlo.cholesky %9, lower = true : tensor<3x3xf32>
    %11 = "stablehlo.triangular_solve"(%10, %6) <{left_side = true, lower = true, transpose_a = #stablehlo<transpose ADJOINT>, unit_diagonal = false}> : (tensor<3x3xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
    %12 = stablehlo.fft %z, type = IRFFT, length = [4] : (tensor<3xcomplex<f32>>) -> tensor<4xf32>
    %13 = stablehlo.reshape %5 : (tensor<3x4xf32>) -> tensor<1x6x2xf32>
    %14 = stablehlo.reshape %12 : (tensor<4xf32>) -> tensor<2x1x2xf32>
    %15 = stablehlo.convolution(%13, %14) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0], window = {stride = [2], pad = [[1, 0]], rhs_dilate = [2], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x6x2xf32>, tensor<2x1x2xf32>) -> tensor<2x1x3xf32>
    %16 = "stablehlo.gather"(%7, %i) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1>}> : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<2xf32>
    %17 = "stablehlo.scatter"(%8, %i, %16) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      stablehlo.return %b : tensor<f32>
    }) : (tensor<3xf32>, tensor<2xi32>, tensor<2xf32>) -> tensor<3xf32>
    %18 = stablehlo.iota dim = 0 : tensor<2xi32>
    %19:2 = "stablehlo.sort"(%16, %18) <{dimension = -1 : i64, is_stable = true}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<i32>):
      %less = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1>
    }) : (tensor<2xf32>, tensor<2xi32>) -> (tensor<2xf32>, tensor<2xi32>)
    %20 = "stablehlo.reduce_window"(%7, %zero) <{padding = dense<[[0, 0], [2, 0]]> : tensor<2x2xi64>, window_dimensions = array<i64: 1, 3>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %sum = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %sum : tensor<f32>
    }) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
    %21 = stablehlo.concatenate %16, %12, dim = 0 : (tensor<2xf32>, tensor<4xf32>) -> tensor<6xf32>
    %22 = stablehlo.reverse %21, dims = [0] : tensor<6xf32>
    %23 = stablehlo.reduce(%22 init: %zero) applies stablehlo.maximum across dimensions = [0] : (tensor<6xf32>, tensor<f32>) -> tensor<f32>
    %24 = stablehlo.convert %23 : (tensor<f32>) -> tensor<i32>
    %25 = stablehlo.dynamic_slice %22, %24, sizes = [2] : (tensor<6xf32>, tensor<i32>) -> tensor<2xf32>
    %26 = stablehlo.dynamic_iota %i, dim = 1 : (tensor<2xi32>) -> tensor<1x2xf32>
    %27 = stablehlo.dynamic_broadcast_in_dim %26, %i, dims = [0, 1] : (tensor<1x2xf32>, tensor<2xi32>) -> tensor<3x2xf32>
    %28 = stablehlo.dynamic_reshape %27, %i : (tensor<3x2xf32>, tensor<2xi32>) -> tensor<2x3xf32>
    return %17, %20, %19#1 : tensor<3xf32>, tensor<2x3xf32>, tensor<2xi32>
  }
}
