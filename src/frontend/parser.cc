// Recursive descent. Line ends mean nothing: a statement ends where its grammar does.

#include <algorithm>
#include <set>

#include "frontend/lexer.h"
#include "frontend/syntax.h"

namespace tilewright::syntax {
namespace {

/// How tightly an operator binds.
enum class Level : std::uint8_t { kNone, kOr, kAnd, kComparison, kSum, kProduct, kPrefix };

Level infix_level(std::string_view op) {
  if (op == "or") return Level::kOr;
  if (op == "and") return Level::kAnd;
  if (op == "+" || op == "-") return Level::kSum;
  if (op == "*" || op == "/" || op == "%") return Level::kProduct;
  const bool compares =
      op == "<" || op == "<=" || op == ">" || op == ">=" || op == "==" || op == "!=";
  return compares ? Level::kComparison : Level::kNone;
}

void check_depth(int depth, Position at) {
  if (depth > kMaxDepth) {
    fail_at(at, "an expression is nested at most {} deep; move a part to a let", kMaxDepth);
  }
}

/// A braced list would copy whole trees.
template <typename... Nodes>
std::vector<Node> operands_of(Nodes... nodes) {
  std::vector<Node> operands;
  (operands.push_back(std::move(nodes)), ...);
  return operands;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  std::vector<Statement> statements() {
    std::vector<Statement> all;
    while (peek().kind != Token::Kind::kEnd) {
      if (all.size() == kMaxStatements) {
        fail_at(peek().at, "a program has at most {} statements", kMaxStatements);
      }
      all.push_back(statement());
    }
    return all;
  }

 private:
  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  Word take() { return tokens_[next_++]; }

  bool accept(std::string_view text) {
    if (peek().text != text) return false;
    ++next_;
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    if (peek().kind == Token::Kind::kEnd) {
      fail_at(end_of_last(), "expected {}, but the program ends", what);
    }
    fail_at(peek().at, "expected {}, but found '{}'", what, peek().text);
  }

  Position end_of_last() const {
    const auto& [text, at] = static_cast<const Word&>(tokens_[next_ - 1]);
    return {at.line, at.column + static_cast<int>(text.size()), at.offset + text.size()};
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) expected(fmt::format("'{}'", symbol));
  }

  Word name(std::string_view what) {
    if (peek().kind != Token::Kind::kName) expected(what);
    return take();
  }

  /// Items between two brackets, separated by commas.
  template <typename Item>
  std::vector<Item> list(std::string_view open, Item (Parser::*item)(), std::string_view close) {
    expect(open);
    std::vector<Item> items;
    while (!accept(close)) {
      if (!items.empty() && !accept(",")) expected(fmt::format("',' or '{}'", close));
      items.push_back((this->*item)());
    }
    return items;
  }

  Node make_node(Node::Kind kind, Word word, std::vector<Node> operands = {}) {
    if (++nodes_ > kMaxNodes) {
      fail_at(word.at, "a program has at most {} numbers, names and operations", kMaxNodes);
    }
    int depth = 1;
    for (const Node& operand : operands) depth = std::max(depth, operand.depth + 1);
    check_depth(depth, word.at);
    return {kind, word, std::move(operands), false, depth};
  }

  Statement statement() {
    if (!starts_statement(peek().text)) expected("size, input, constant, let, output or allow");
    const Word keyword = take();
    if (keyword.text == "size") return size_statement();
    if (keyword.text == "allow") return allow_statement();
    return tensor_statement(keyword);
  }

  SizeStatement size_statement() {
    SizeStatement size{name("a size's name")};
    const bool is_range = accept("in");
    if (!is_range && !accept("=")) expected("'=' or 'in'");
    size.low = expression();
    if (is_range) {
      expect("..");
      size.high = expression();
    } else if (peek().text == "..") {
      fail_at(peek().at, "a range is declared as 'size {} in LOW..HIGH'", size.name.text);
    }
    size.end = end_of_last().offset;
    sizes_.insert(size.name.text);
    return size;
  }

  AllowStatement allow_statement() {
    accept("=");
    AllowStatement allow;
    do {
      allow.names.push_back(name("an allowance"));
    } while (accept(","));
    return allow;
  }

  TensorStatement tensor_statement(Word keyword) {
    const bool is_input = keyword.text == "input" || keyword.text == "constant";
    TensorStatement tensor{keyword, name("a tensor's name")};
    expect(":");
    const std::optional<DType> type = parse_dtype(peek().text);
    tensor.coding = parse_coding(peek().text);
    if (!type && !tensor.coding) {
      expected("a type (f16, bf16, f32, e4m3, e5m2, e2m1, e8m0, i4, u4, i8, u8, i32, i64 or bool)");
    }
    take();
    tensor.type = type.value_or(u8);
    tensor.axes = list("[", is_input ? &Parser::plain_axis : &Parser::named_axis, "]");
    if (accept("strides")) tensor.strides = list("[", &Parser::expression, "]");
    if (is_input) return tensor;

    if (++results_ > kMaxResults) {
      fail_at(keyword.at, "a program has at most {} lets and outputs", kMaxResults);
    }
    expect("=");
    if (at_reduction()) tensor.reduction = {take(), list("(", &Parser::named_axis, ")")};
    tensor.value = expression();
    iterators_.clear();
    return tensor;
  }

  Axis plain_axis() { return {{}, expression()}; }

  Axis named_axis() {
    if (peek(1).text != ":") expected("an iterator and its extent, such as 'i: 64'");
    const Word iterator = name("an iterator's name");
    take();
    iterators_.insert(iterator.text);
    return {iterator, expression()};
  }

  bool at_reduction() const {
    const std::string_view word = peek().text;
    return (word == "sum" || word == "amax" || word == "amin") && peek(1).text == "(";
  }

  /// No word is reserved, so `not` may also name a tensor, a size or an iterator.
  bool at_negation() const {
    const bool is_variable = sizes_.contains("not") || iterators_.contains("not");
    return peek().text == "not" && peek(1).text != "[" && (peek(1).text == "(" || !is_variable);
  }

  Node expression() { return above(Level::kNone); }

  /// An expression whose operators all bind more tightly than `floor`.
  Node above(Level floor) {
    check_depth(++nesting_, peek().at);
    Node left = operand();
    for (Level level; (level = infix_level(peek().text)) > floor;) {
      const Word op = take();
      left = make_node(Node::Kind::kBinary, op, operands_of(std::move(left), above(level)));
      if (level == Level::kComparison && infix_level(peek().text) == level) {
        fail_at(peek().at, "comparisons do not chain; join them with 'and'");
      }
    }
    --nesting_;
    return left;
  }

  Node operand() {
    if (peek().text == "-" || at_negation()) {
      const Word op = take();
      return make_node(Node::Kind::kUnary, op,
                       operands_of(above(op.text == "-" ? Level::kPrefix : Level::kAnd)));
    }
    if (accept("(")) {
      Node inner = expression();
      expect(")");
      inner.parenthesized = true;
      return inner;
    }
    if (peek().kind == Token::Kind::kInteger) return make_node(Node::Kind::kInteger, take());
    if (peek().kind == Token::Kind::kReal) return make_node(Node::Kind::kReal, take());
    if (at_reduction()) {
      fail_at(peek().at,
              "a reduction covers a whole right-hand side; give this {} a let of its own",
              peek().text);
    }
    const Word word = name("an expression");
    if (peek().text == "[") {
      return make_node(Node::Kind::kElement, word, list("[", &Parser::expression, "]"));
    }
    if (peek().text == "(") {
      return make_node(Node::Kind::kCall, word, list("(", &Parser::expression, ")"));
    }
    return make_node(Node::Kind::kName, word);
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int nesting_ = 0;
  size_t nodes_ = 0;
  size_t results_ = 0;
  std::set<std::string_view> sizes_;
  std::set<std::string_view> iterators_;
};

}  // namespace

bool starts_statement(std::string_view word) {
  return word == "size" || word == "input" || word == "constant" || word == "let" ||
         word == "output" || word == "allow";
}

std::vector<Statement> parse_statements(std::string_view text) { return Parser(text).statements(); }

}  // namespace tilewright::syntax
