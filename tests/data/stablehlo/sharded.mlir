// Shardy's annotations and XLA's, and collectives in manual computations.
module @sharded attributes {mhlo.num_partitions = 8 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["x"=2, "y"=4]>
  sdy.mesh @listed = <["z"=8], device_ids=[1, 0, 2, 3, 4, 5, 6, 7]>
  sdy.mesh @single = <[], device_ids=[3]>
  func.func public @main(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {"x"}]>} loc("a"), %b: tensor<8xf8E4M3FN> {mhlo.sharding = "{devices=[8]<=[8]}"} loc("b")) -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@listed, [{}, {"z"}]>}, tensor<8xf8E4M3FN>) {
    %0 = sdy.sharding_constraint %a <@mesh, [{"y":(2)2}, {?}]> : tensor<8x8xf32>
    %1 = sdy.reshard %b <@mesh, [{"y", "x"}]> : tensor<8xf8E4M3FN>
    sdy.sharding_group %0 group_id=3 : tensor<8x8xf32>
    stablehlo.custom_call @print(%1) {has_side_effect = true, sdy.sharding = #sdy.sharding_per_value<[<@single, []>]>} : (tensor<8xf8E4M3FN>) -> ()
    %2 = sdy.manual_computation(%0) in_shardings=[<@mesh, [{"x"}, {?}]>] out_shardings=[<@mesh, [{}, {"y"}], unreduced={"x"}>] manual_axes={"x"} (%c: tensor<4x8xf32>) {
      %5 = sdy.manual_computation(%c) in_shardings=[<@mesh, [{}, {"y"}]>] out_shardings=[<@mesh, [{}, {"y"}]>] manual_axes={"y"} (%d: tensor<4x2xf32>) {
        %6 = "stablehlo.all_to_all"(%d) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>, concat_dimension = 1 : i64, replica_groups = dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi64>, split_count = 4 : i64, split_dimension = 0 : i64}> : (tensor<4x2xf32>) -> tensor<1x8xf32>
        %7 = "stablehlo.collective_permute"(%d) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>, source_target_pairs = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>}> : (tensor<4x2xf32>) -> tensor<4x2xf32>
        %8 = "stablehlo.all_gather"(%7) <{all_gather_dim = 0 : i64, channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>, replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "y", sub_axis_info = (1)2>]>, use_global_device_ids}> : (tensor<4x2xf32>) -> tensor<8x2xf32>
        %root = stablehlo.constant dense<1> : tensor<1xi32>
        %9 = "stablehlo.collective_broadcast"(%8, %root) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>, has_dynamic_root, replica_groups = dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi64>}> : (tensor<8x2xf32>, tensor<1xi32>) -> tensor<8x2xf32>
        sdy.return %9 : tensor<8x2xf32>
      } : (tensor<4x8xf32>) -> tensor<8x8xf32>
      sdy.return %5 : tensor<8x8xf32>
    } : (tensor<8x8xf32>) -> tensor<8x8xf32>
    %3 = sdy.all_reduce {"x"} %2 out_sharding=<@mesh, [{}, {"y"}]> : tensor<8x8xf32>
    %4 = sdy.named_computation<"inner">(%3) out_shardings=[<@mesh, [{}, {}]>] (%e: tensor<8x8xf32>) {
      sdy.return %e : tensor<8x8xf32>
    } : (tensor<8x8xf32>) -> tensor<8x8xf32>
    return %4, %1 : tensor<8x8xf32>, tensor<8xf8E4M3FN>
  }
}
