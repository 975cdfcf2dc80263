// The builder's structured control flow. Variables are stack slots until the first pass makes them
// registers, and the same pass list removes branches on constants.
#include <llvm-c/DebugInfo.h>
#include <string.h>

#include "gpu/llvm/kernel.h"

xg_variable xg_declare(xg_kernel *kernel, xg_value initial) {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(kernel->builder);
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(kernel->function);
  LLVMPositionBuilderBefore(kernel->builder, LLVMGetLastInstruction(entry));
  xg_variable variable = {LLVMBuildAlloca(kernel->builder, LLVMTypeOf(initial.handle), ""),
                          initial.type};
  LLVMPositionBuilderAtEnd(kernel->builder, current);
  xg_write(kernel, variable, initial);
  return variable;
}

xg_value xg_read(xg_kernel *kernel, xg_variable variable) {
  LLVMTypeRef type = LLVMGetAllocatedType(variable.slot);
  return (xg_value){LLVMBuildLoad2(kernel->builder, type, variable.slot, ""), variable.type};
}

void xg_write(xg_kernel *kernel, xg_variable variable, xg_value value) {
  assert(LLVMTypeOf(value.handle) == LLVMGetAllocatedType(variable.slot));
  LLVMBuildStore(kernel->builder, value.handle, variable.slot);
}

static LLVMBasicBlockRef new_block(xg_kernel *kernel) {
  return LLVMAppendBasicBlockInContext(kernel->context, kernel->function, "");
}

// Keeps blocks in the order in which they were written.
static void continue_at(xg_kernel *kernel, LLVMBasicBlockRef block) {
  LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(kernel->builder));
  LLVMPositionBuilderAtEnd(kernel->builder, block);
}

static xg_scope *innermost(const xg_kernel *kernel) {
  assert(kernel->scopes.count > 0);
  return &kernel->scopes.items[kernel->scopes.count - 1];
}

static int new_scope_number(xg_kernel *kernel) {
  XG_PUSH(&kernel->arena, &kernel->scope_is_open, true);
  return kernel->scope_is_open.count - 1;
}

static xg_scope *open_scope(xg_kernel *kernel, xg_scope_kind kind) {
  XG_PUSH(&kernel->arena, &kernel->scopes,
          (xg_scope){.kind = kind, .number = new_scope_number(kernel), .exit = new_block(kernel)});
  return innermost(kernel);
}

int xg_current_scope(const xg_kernel *kernel) {
  return kernel->scopes.count > 0 ? innermost(kernel)->number : 0;
}

bool xg_scope_is_open(const xg_kernel *kernel, int scope) {
  return kernel->scope_is_open.items[scope];
}

static LLVMBasicBlockRef enter_body_if(xg_kernel *kernel, xg_value condition) {
  LLVMBasicBlockRef body = new_block(kernel);
  LLVMBuildCondBr(kernel->builder, condition.handle, body, innermost(kernel)->exit);
  continue_at(kernel, body);
  return body;
}

void xg_begin_if(xg_kernel *kernel, xg_value condition) {
  open_scope(kernel, XG_SCOPE_BRANCH);
  enter_body_if(kernel, condition);
}

void xg_else(xg_kernel *kernel) {
  xg_scope *scope = innermost(kernel);
  assert(scope->kind == XG_SCOPE_BRANCH);
  LLVMBasicBlockRef otherwise = scope->exit;
  scope->exit = new_block(kernel);
  LLVMBuildBr(kernel->builder, scope->exit);
  continue_at(kernel, otherwise);
  kernel->scope_is_open.items[scope->number] = false;
  scope->number = new_scope_number(kernel);
}

// The test is repeated at the bottom, so that an iteration takes one branch.
xg_value xg_begin_for(xg_kernel *kernel, xg_value begin, xg_value end, int64_t step) {
  assert(step > 0 && LLVMTypeOf(begin.handle) == LLVMTypeOf(end.handle));
  int64_t lowest = 0, limit = 0;
  xg_is_constant_integer(begin, &lowest);
  xg_value runs = xg_compare(kernel, XG_LT, begin, end);
  if (xg_is_constant_integer(end, &limit) && limit <= lowest + step) {
    xg_begin_if(kernel, runs);
    return begin;
  }
  LLVMBasicBlockRef before = LLVMGetInsertBlock(kernel->builder);
  xg_scope *scope = open_scope(kernel, XG_SCOPE_COUNTED);
  scope->head = enter_body_if(kernel, runs);
  scope->index =
      (xg_value){LLVMBuildPhi(kernel->builder, LLVMTypeOf(begin.handle), ""), begin.type};
  scope->end = end;
  scope->step = step;
  LLVMAddIncoming(scope->index.handle, &begin.handle, &before, 1);
  return scope->index;
}

void xg_begin_while(xg_kernel *kernel) {
  xg_scope *scope = open_scope(kernel, XG_SCOPE_WHILE);
  scope->head = new_block(kernel);
  LLVMBuildBr(kernel->builder, scope->head);
  continue_at(kernel, scope->head);
}

void xg_while_test(xg_kernel *kernel, xg_value condition) { enter_body_if(kernel, condition); }

void xg_keep_rolled(xg_kernel *kernel) { innermost(kernel)->stays_rolled = true; }

// A loop's properties are a node whose first operand is the node itself.
static void forbid_unrolling(xg_kernel *kernel, LLVMValueRef back_edge) {
  static const char property[] = "llvm.loop.unroll.disable", kind[] = "llvm.loop";
  LLVMContextRef context = kernel->context;
  LLVMMetadataRef name = LLVMMDStringInContext2(context, property, strlen(property));
  LLVMMetadataRef operands[] = {LLVMTemporaryMDNode(context, NULL, 0),
                                LLVMMDNodeInContext2(context, &name, 1)};
  LLVMMetadataRef loop = LLVMMDNodeInContext2(context, operands, 2);
  LLVMMetadataReplaceAllUsesWith(operands[0], loop);
  LLVMSetMetadata(back_edge, LLVMGetMDKindIDInContext(context, kind, strlen(kind)),
                  LLVMMetadataAsValue(context, loop));
}

static LLVMValueRef repeat_counted_loop(xg_kernel *kernel, const xg_scope *scope) {
  xg_value next = xg_add_integer(kernel, scope->index, scope->step);
  LLVMBasicBlockRef latch = LLVMGetInsertBlock(kernel->builder);
  LLVMAddIncoming(scope->index.handle, &next.handle, &latch, 1);
  xg_value repeats = xg_compare(kernel, XG_LT, next, scope->end);
  return LLVMBuildCondBr(kernel->builder, repeats.handle, scope->head, scope->exit);
}

bool xg_emit_body_once(xg_kernel *kernel) {
  xg_scope *scope = innermost(kernel);
  if (!scope->is_entered) return scope->is_entered = true;
  LLVMValueRef branch =
      scope->kind == XG_SCOPE_COUNTED
          ? repeat_counted_loop(kernel, scope)
          : LLVMBuildBr(kernel->builder, scope->kind == XG_SCOPE_WHILE ? scope->head : scope->exit);
  if (scope->stays_rolled && scope->kind != XG_SCOPE_BRANCH) forbid_unrolling(kernel, branch);
  continue_at(kernel, scope->exit);
  kernel->scope_is_open.items[scope->number] = false;
  kernel->scopes.count--;
  return false;
}
