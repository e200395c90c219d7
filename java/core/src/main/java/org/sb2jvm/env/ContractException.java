package org.sb2jvm.env;

/** A simulator or its caller broke a rule. The message says it all, so Python shows no stack. */
final class ContractException extends IllegalStateException {
  private static final long serialVersionUID = 1L;

  ContractException(String message) {
    super(message);
  }
}
