// Regions that use values from around them, calls, composites and tokens.
module @control {
  func.func public @main(%t: !stablehlo.token loc("t"), %x: tensor<4xf32> loc("x"), %n: tensor<i32> loc("n")) -> (!stablehlo.token, tensor<4xf32>, tensor<2xi32>) {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %twos = stablehlo.constant dense<2.0> : tensor<4xf32>
    %0:2 = stablehlo.while(%k = %one, %v = %x) : tensor<i32>, tensor<4xf32>
    cond {
      %more = stablehlo.compare LT, %k, %n, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %w = "stablehlo.case"(%k) ({
        stablehlo.return %twos : tensor<4xf32>
      }, {
        %sum = stablehlo.add %v, %x : tensor<4xf32>
        stablehlo.return %sum : tensor<4xf32>
      }) : (tensor<i32>) -> tensor<4xf32>
      %next = stablehlo.add %k, %one : tensor<i32>
      stablehlo.return %next, %w : tensor<i32>, tensor<4xf32>
    }
    %1 = stablehlo.composite "chlo.erf" %0#1 {decomposition = @negate} : (tensor<4xf32>) -> tensor<4xf32>
    %2 = stablehlo.composite "my.own" %1 {composite_attributes = {k = 2 : i64}, decomposition = @negate} : (tensor<4xf32>) -> tensor<4xf32>
    %3:2 = stablehlo.optimization_barrier %2, %n : tensor<4xf32>, tensor<i32>
    %4:2 = stablehlo.custom_call @"my$call"(%t, %3#0) {api_version = 4 : i32, backend_config = {a = dense<[1, 2]> : tensor<2xi64>, b = true, c = 1.5 : f16, d = [-3 : i8, "x\00\22"], e = {f = 0xFF800000 : f32}}, has_side_effect = true, output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [1], operand_index = 1, operand_tuple_indices = []>]} : (!stablehlo.token, tensor<4xf32>) -> (!stablehlo.token, tensor<4xf32>)
    %5 = call @negate(%4#1) : (tensor<4xf32>) -> tensor<4xf32>
    %6 = stablehlo.after_all %t, %4#0 : !stablehlo.token
    %7:2 = stablehlo.custom_call @mhlo.topk(%5) {mhlo.attributes = {k = 2 : i64, largest = false}} : (tensor<4xf32>) -> (tensor<2xf32>, tensor<2xi32>)
    %8 = stablehlo.tuple %7#0, %7#1 : tuple<tensor<2xf32>, tensor<2xi32>>
    %9 = stablehlo.get_tuple_element %8[1] : (tuple<tensor<2xf32>, tensor<2xi32>>) -> tensor<2xi32>
    %10:2 = stablehlo.reduce(%9 init: %one), (%9 init: %n) across dimensions = [0] : (tensor<2xi32>, tensor<2xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
     reducer(%a: tensor<i32>, %c: tensor<i32>) (%b: tensor<i32>, %d: tensor<i32>) {
      %least = stablehlo.minimum %c, %one : tensor<i32>
      stablehlo.return %least, %b : tensor<i32>, tensor<i32>
    }
    return %6, %5, %9 : !stablehlo.token, tensor<4xf32>, tensor<2xi32>
  }
  func.func private @negate(%x: tensor<4xf32>) -> tensor<4xf32> {
    %0 = stablehlo.negate %x : tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}
